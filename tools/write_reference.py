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

`dvc repro` runs the pipeline. MODEL is `starter`, a registered name or a `models:/` URI.
For `predict`, `evaluate`, `explain` and `adapt` it can be a package's folder.
`kneeml --version` names the release.

| Command | Does |
|---|---|"""
MIDDLE = """
## Parameters

These are the keys of `params.yaml`, with the values that hold where a preset sets none. A fault
stops `dvc repro` before any work. `2.0` counts as 2, `0,3` as 0.3 and `yes` as true, and a choice
may have any letter case. Keys and `task` are lower case, and paths use `/`.

| Key | Default | Holds |
|---|---|---|"""


def commands(command, words):
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{words} {name}")
    if hasattr(command, "commands"):
        return
    options = [p for p in command.params if p.param_type_name == "option"]
    names = [(p.metavar or p.name.upper(), p.required) for p in command.params if p not in options]
    usage = " ".join([words, *(name if required else f"[{name}]" for name, required in names)])
    yield f"| `{usage}` | {command.help} |"
    for option in options:
        default = f"By default {option.default}." * bool(option.default)
        yield f"| &emsp;`{option.opts[0]}` | {' '.join(filter(None, [option.help, default]))} |"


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
    lines = [TOP, *commands(get_command(app), "kneeml"), MIDDLE, *parameters(Params, "", {})]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
