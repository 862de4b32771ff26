"""Writing params.yaml. Its comments are the schema's descriptions, so they cannot go stale."""

import io
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from kneeml.errors import KneemlError
from kneeml.params.load import PARAMS_FILE, check_values, read_values
from kneeml.params.schema import Dataset, Model

PRESETS = Path(__file__).with_name("presets.yaml")
COMMENT_COLUMN = 36
LISTS = ("datasets", "models")


def preset_values(name: str) -> dict[str, Any]:
    presets = read_values(PRESETS)
    if name not in presets:
        raise KneemlError(f"There is no preset {name}. Choose one of {', '.join(presets)}.")
    return {"preset": name, **presets[name]}


def write_preset(name: str, path: Path = PARAMS_FILE) -> None:
    """Rewrite the file, keeping what describes the data. The old one stays as a .bak file."""
    values = preset_values(name)
    if path.exists():
        old = read_values(path)
        values |= {key: old[key] for key in LISTS if key in old}
        with suppress(KeyError, TypeError):
            values["mri"].setdefault("preprocess", {})["views"] = old["mri"]["preprocess"]["views"]
    document = _commented(check_values(values, path))
    if path.exists():
        shutil.copy(path, f"{path}.bak")
    _write(document, path)


def write_lists(datasets: Mapping[str, Dataset], models: Mapping[str, Model]) -> None:
    """Replace these two lists, and keep everything else as the user wrote it."""
    document = YAML().load(PARAMS_FILE)
    for key, entries in zip(LISTS, (datasets, models), strict=True):
        document[key] = CommentedMap({k: _inline(v.model_dump()) for k, v in entries.items()})
    _write(document, PARAMS_FILE)


def write_views(views: list[str]) -> None:
    document = YAML().load(PARAMS_FILE)
    document.setdefault("mri", {}).setdefault("preprocess", {})["views"] = _inline(views)
    _write(document, PARAMS_FILE)


def _commented(section: BaseModel) -> CommentedMap:
    document = CommentedMap()
    for key, field in type(section).model_fields.items():
        value = getattr(section, key)
        if isinstance(value, BaseModel):
            document[key] = _commented(value)
        elif key in LISTS:
            document[key] = CommentedMap({k: _inline(v.model_dump()) for k, v in value.items()})
        else:
            document[key] = _inline(value)
        if field.description:
            document.yaml_add_eol_comment(field.description, key, COMMENT_COLUMN)
    return document


def _inline(value: Any) -> Any:
    if not isinstance(value, list | dict):
        return value
    inline = CommentedSeq(value) if isinstance(value, list) else CommentedMap(value)
    inline.fa.set_flow_style()
    return inline


def _write(document: CommentedMap, path: Path) -> None:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 200
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.dump(document, text)
    draft = path.with_suffix(".draft")
    draft.write_text(text.getvalue(), encoding="utf-8")
    draft.replace(path)
