"""Writing params.yaml. Its comments are the schema's descriptions, so they cannot go stale."""

import io
import re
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
from kneeml.workspace import Workspace
from kneeml.workspace.params.load import check_values, read_values
from kneeml.workspace.params.presets import PRESETS, preset_params, preset_values
from kneeml.workspace.params.recipe import put
from kneeml.workspace.params.schema import Params

COMMENT_COLUMN = 36
VIEWS, DETECTOR = "mri.preprocess.views", "xray.preprocess.detector"
ABOUT_THE_DATA = ("format", "datasets", "models", "detectors", VIEWS, DETECTOR)
ABOUT_THE_STUDY = ("split", "checks", "gate", "scale")
SHOWN = re.compile(
    r"\w+|split\..*|checks\..*|gate\.(min_cases|min_auc|subgroups)|scale\.devices"
    r"|(xray|mri)\.(test_views|int8|preprocess\.(size|views)|search\.trials|detector\.epochs)"
    r"|\w+\.recipe\.(network\.(backbone|encoder|weights)|loss\.(epsilon|alpha)"
    r"|exchange\.candidates|train\.(epochs|batch_size|learning_rate|seed))"
)
"""The keys that a user is likely to change. Others are written where they are not the default."""
HEADING = "Other keys, and their defaults, are in the manual under Commands and parameters."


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
    document.yaml_set_start_comment(HEADING)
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
        defaults = Params.model_fields[section].default.model_dump()
        if not isinstance(old.get(section), dict):
            continue
        is_edited = defaults | old[section] != defaults | began_as.get(section, {})
        if is_edited or (section == "split" and has_placed):
            kept.append(section)
    return kept


def write_values(workspace: Workspace, changes: Mapping[str, Any]) -> None:
    """Replace the values at these dotted keys, and keep everything else as the user wrote it."""
    document = YAML().load(workspace.params_file)
    for key, value in changes.items():
        (*parents, last), section = key.split("."), document
        for name in parents:
            section = section.setdefault(name, CommentedMap())
        section[last] = _styled(value)
    params = check_values(YAML(typ="safe").load(_text(document)))
    for *parents, key in (dotted.split(".") for dotted in changes if "." in dotted):
        section, field = reduce(getitem, parents, document), reduce(getattr, parents, params)
        if key not in section.ca.items and (words := type(field).model_fields[key].description):
            section.yaml_add_eol_comment(words, key, COMMENT_COLUMN)
    write_whole(workspace.params_file.resolve(), _text(document))


def add_section(workspace: Workspace, task: str) -> None:
    """Write a task's section again, once the task has data. Real data then replaces the toys."""
    if task not in (values := read_values(workspace.params_file)):
        preset = values.get("preset", "demo")
        values = read_values(PRESETS).get("demo" if preset == "finetune" else preset, {})
        write_values(workspace, {task: _commented(getattr(Params(**values), task), f"{task}.")})


def drop_idle_sections(workspace: Workspace) -> None:
    """Those of tasks with no data, if they are as the demo wrote them."""
    params, document = workspace.params(), YAML().load(workspace.params_file)
    in_use = {dataset.task for dataset in params.datasets.values()}
    for task in {"xray", "mri"} - in_use - ({"xray"} if params.detectors else set()):
        is_untouched = getattr(params, task) == getattr(preset_params("demo"), task)
        if is_untouched and params.preset in ("demo", "finetune"):
            document.pop(task, None)
            write_whole(workspace.params_file.resolve(), _text(document))


def _commented(section: BaseModel, prefix: str = "") -> CommentedMap:
    document = CommentedMap()
    # The base recipe defines `train`, which reads better after the network.
    for key, field in sorted(type(section).model_fields.items(), key=lambda f: f[0] == "train"):
        if isinstance(value := getattr(section, key), BaseModel):
            if inner := _commented(value, f"{prefix}{key}."):
                document[key] = inner
        elif SHOWN.fullmatch(prefix + key) or value != field.default:
            document[key] = _styled(value)
        if key in document and field.description:
            document.yaml_add_eol_comment(field.description, key, COMMENT_COLUMN)
    return document


def _styled(value: Any) -> Any:
    """A list, or an entry of one of the named lists, goes on one line."""
    if isinstance(value, CommentedMap):
        return value
    if isinstance(value, dict):
        return CommentedMap({key: _styled(entry) for key, entry in value.items()})
    if isinstance(value, BaseModel):
        value = CommentedMap(value.model_dump(exclude_defaults=True))
        if len(value.get("datasets", ())) == 1:  # DVC would take another spelling for a change.
            value.insert(1, "dataset", value.pop("datasets")[0])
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
