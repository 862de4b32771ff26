"""Writing params.yaml. Its comments are the schema's descriptions, so they cannot go stale."""

import io
import shutil
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from kneeml.files import write_whole
from kneeml.outputs import backup_name
from kneeml.params.load import check_values, read_values
from kneeml.params.presets import PRESETS, preset_values
from kneeml.params.recipe import put
from kneeml.params.schema import Params
from kneeml.workspace import Workspace

COMMENT_COLUMN = 36
VIEWS, DETECTOR = "mri.preprocess.views", "xray.preprocess.detector"
ABOUT_THE_DATA = ("format", "datasets", "models", "detectors", VIEWS, DETECTOR)
ABOUT_THE_STUDY = ("split", "checks", "gate", "scale")


def write_preset(workspace: Workspace, name: str) -> list[str]:
    """Rewrite the file, keeping what describes the data, and a backup. Gives notes for the user."""
    path = workspace.params_file
    values, old = preset_values(name), read_values(path) if path.exists() else {}
    for key in ABOUT_THE_DATA:
        with suppress(KeyError, TypeError):
            put(values, key, reduce(getitem, key.split("."), old))
    kept = _sections_to_keep(workspace, old)
    values |= {section: old[section] for section in kept}
    document = _commented(check_values(values, path))
    notes = [f"{path} holds the {name} preset."]
    if kept:
        notes.append(f"These sections stay as they were: {', '.join(kept)}.")
    if path.exists():
        notes.append(f"The old file is {shutil.copy(path, backup_name(path))}.")
    write_whole(path.resolve(), _text(document))
    return notes


def _sections_to_keep(workspace: Workspace, old: Mapping[str, Any]) -> list[str]:
    """Those of the study's own that the user has set, and `split` once it has placed anyone."""
    began_as, kept = read_values(PRESETS).get(str(old.get("preset")), {}), []
    datasets = [workspace.dataset(name) for name in old.get("datasets") or {}]
    has_placed = any(files.splits.exists() or files.manifest.exists() for files in datasets)
    for section in ABOUT_THE_STUDY:
        usual = Params.model_fields[section].default.model_dump() | began_as.get(section, {})
        if section in old and (old[section] != usual or (section == "split" and has_placed)):
            kept.append(section)
    return kept


def write_values(workspace: Workspace, changes: Mapping[str, Any]) -> None:
    """Replace the values at these dotted keys, and keep everything else as the user wrote it."""
    document = YAML().load(workspace.params_file)
    for key, value in changes.items():
        put(document, key, _styled(value))
    check_values(YAML(typ="safe").load(_text(document)))
    write_whole(workspace.params_file.resolve(), _text(document))


def _commented(section: BaseModel) -> CommentedMap:
    document = CommentedMap()
    # The base recipe defines `train`, which reads better after the network.
    for key, field in sorted(type(section).model_fields.items(), key=lambda f: f[0] == "train"):
        value = getattr(section, key)
        document[key] = _commented(value) if isinstance(value, BaseModel) else _styled(value)
        if field.description:
            document.yaml_add_eol_comment(field.description, key, COMMENT_COLUMN)
    return document


def _styled(value: Any) -> Any:
    """A list, or an entry of one of the named lists, goes on one line."""
    if isinstance(value, dict):
        return CommentedMap({key: _styled(entry) for key, entry in value.items()})
    if isinstance(value, BaseModel):
        value = CommentedMap(value.model_dump(exclude_defaults=True))
    elif isinstance(value, list):
        value = CommentedSeq(value)
    else:
        return value
    value.fa.set_flow_style()
    return value


def _text(document: CommentedMap) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 200
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    yaml.dump(document, text)
    return text.getvalue()
