"""Write docs/reference/commands.md from the code: python -m tools.write_reference"""

import json
from pathlib import Path
from typing import get_args

from pydantic import BaseModel
from typer.main import get_command

from kneeml.cli.main import app
from kneeml.workspace.params.schema import Params

PAGE = Path(__file__).parents[1] / "docs/reference/commands.md"
TOP = """# Commands and parameters

`python -m tools.write_reference` writes this page from the code.

## Commands

`dvc repro` runs the pipeline, and `kneeml --version` names the release.

MODEL is `starter`, a registered name or a `models:/` URI.
For `predict`, `evaluate`, `explain` and `adapt` it can also be an export's folder."""
TABLE_OPTIONS = ("--sheet", "--encoding", "--column", "--images", "--own-ids")
TABLES = """
### Options for tables

These say [how a table is read](data.md#tables). Each command above lists those that it takes.
"""
MIDDLE = """
## Parameters

These are the keys of `params.yaml`. A default holds where the preset sets no value.
A mistake stops `dvc repro` before any work. Write keys in lower case, and paths with `/`.

| Key | Default | Holds |
|---|---|---|"""


def commands(command, words):
    if not hasattr(command, "commands"):
        yield words, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{words} {name}")


def options(command):
    """Each one's line, by its name."""
    lines = {}
    for option in (p for p in command.params if p.param_type_name == "option"):
        default = f"By default {option.default}." * bool(option.default)
        text = " ".join(filter(None, [option.help, default]))
        lines[option.opts[0]] = f"- `{option.opts[0]}`: {text}"
    return lines


def command_sections():
    shared = {}
    for words, command in commands(get_command(app), "kneeml"):
        arguments = [p for p in command.params if p.param_type_name != "option"]
        names = [(p.metavar or p.name.upper(), p.required) for p in arguments]
        usage = [name if required else f"[{name.strip('[]')}]" for name, required in names]
        yield f"\n### `{' '.join([words, *usage])}`\n\n{command.help}"
        lines = options(command)
        if for_tables := {name: lines.pop(name) for name in TABLE_OPTIONS if name in lines}:
            shared |= for_tables
            lines["tables"] = "- For tables: " + ", ".join(f"`{name}`" for name in for_tables)
        if lines:
            yield from ["", *lines.values()]
    yield from [TABLES, *shared.values()]


def parameters(section, prefix, seen):
    for name, field in section.model_fields.items():
        key, kinds = prefix + name, (field.annotation, *get_args(field.annotation)[1:])
        inner = next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)
        if inner in seen:
            yield f"| `{key}` | | as `{seen[inner]}` |"
        elif inner:
            seen[inner] = key
            yield from parameters(inner, key + (".NAME." if inner is not kinds[0] else "."), seen)
        else:
            shown = not field.is_required() and not isinstance(field.default, dict)
            default = f"`{json.dumps(field.default)}`" if shown else ""
            yield f"| `{key}` | {default} | {field.description} |"


def reference():
    lines = [TOP, *command_sections(), MIDDLE, *parameters(Params, "", {})]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
