"""Keeping the lists of params.yaml in step with the data."""

import os
from collections.abc import Iterator
from pathlib import Path

from kneeml.data.conventions.xray import name_by_classes
from kneeml.data.manifest import prefixed, used
from kneeml.data.readers.source import PHANTOM_MARK, Source
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.pipeline.copying import delete_copy
from kneeml.pipeline.params_file import DETECTOR, VIEWS, add_section, write_values
from kneeml.runtime.settings import TaskName
from kneeml.workspace import DATA, LINKED, Workspace
from kneeml.workspace.params.schema import Boxes, Dataset, Model, Selection


def holds_phantoms(workspace: Workspace, path: str) -> bool:
    return (workspace.root / path / PHANTOM_MARK).exists()


def phantom_data(workspace: Workspace) -> list[str]:
    datasets = workspace.params().datasets
    return [name for name in datasets if holds_phantoms(workspace, datasets[name].path)]


def real_data(workspace: Workspace, task: TaskName) -> list[str]:
    # In a clone, the demo's phantoms are listed before they are drawn.
    drawn, datasets = {*phantom_data(workspace), f"{task}-phantoms"}, workspace.params().datasets
    return [name for name in datasets if datasets[name].task == task and name not in drawn]


def default_model(
    workspace: Workspace, name: str, task: TaskName, source: Source, label: str | None, drawn: bool
) -> tuple[str, Model]:
    """The model that is to train on a data set, and its name. One that is listed keeps its keys."""
    cases, models = used(source.cases), workspace.params().models
    present = {c.removeprefix("label_"): set(cases[c]) for c in prefixed(cases, "label_")}
    # The demo asks the seed paper's question.
    asked = label or ("0,2" if drawn and task == "xray" else None)
    key, new = task_named(task).conventions.default_model(name, asked, present)
    if (old := models.get(key)) and task == "xray" and old.classes != new.classes:
        has_cases = all(present["grade"] & {*map(str, group)} for group in old.classes.values())
        if not drawn and set(old.datasets) <= set(phantom_data(workspace)):
            old = old.model_copy(update={"classes": new.classes})
        elif label or not has_cases:
            # A name keeps its classes, since the gate compares its versions.
            old = models.get(key := name_by_classes(new))
    if old and name not in old.datasets:
        old = old.model_copy(update={"datasets": [name], "shares": {}, "leave_out": None})
    if old and old.datasets == [name]:
        old = old.model_copy(update={"label": new.label})
    return key, old or new


def enlist(workspace: Workspace, name: str, dataset: Dataset) -> None:
    add_section(workspace, dataset.task)
    write_values(workspace, {"datasets": workspace.params().datasets | {name: dataset}})
    if not os.path.lexists(corrections := workspace.dataset(name).corrections):
        write_whole(corrections, task_named(dataset.task).conventions.CORRECTIONS + "\n")


def enlist_model(workspace: Workspace, key: str, model: Model) -> list[str]:
    models, line = workspace.params().models, f"{key} trains on {' and '.join(model.datasets)}"
    write_values(workspace, {"models": models | {key: model}})
    if key in models and models[key].datasets != model.datasets:
        line += f", instead of {' and '.join(models[key].datasets)}"
    return [f"{line}."]


def retire_phantoms(workspace: Workspace, task: TaskName) -> Iterator[str]:
    """With the models that still train on them."""
    for name in phantom_data(workspace):
        if workspace.params().datasets[name].task == task:
            yield from remove(workspace, name)
            yield f"Retired {name}: real data and phantoms never mix."


def match_views(workspace: Workspace, source: Source) -> list[str]:
    """List MRI data's views in params.yaml, unless it has those that are listed."""
    views = [column.removeprefix("file_") for column in prefixed(source.cases, "file_")]
    if "study" in views or set(workspace.params().mri.preprocess.views) <= set(views):
        return []
    write_values(workspace, {VIEWS: views})
    return [f"{VIEWS} is now {', '.join(views)}."]


def enlist_boxes(
    workspace: Workspace, name: str, folder: Path, source: Source, select: Selection
) -> list[str]:
    add_section(workspace, "xray")
    detectors = workspace.params().detectors | {name: Boxes(path=folder.as_posix(), select=select)}
    write_values(workspace, {"detectors": detectors, DETECTOR: name})
    knees, films = (source.cases["box"] != "").sum(), source.cases["file_image"].nunique()
    return [
        f"{knees} knees on {films} films.",
        f"A detector will train on them. To go back to the shipped one, set {DETECTOR} to null.",
    ]


def remove(workspace: Workspace, name: str) -> list[str]:
    """Drop a data set, its models and the workspace's copy. Registered versions stay."""
    params = workspace.params()
    datasets, detectors = dict(params.datasets), dict(params.detectors)
    entry = datasets.pop(name, None) or detectors.pop(name, None)
    if not entry:
        known = ", ".join([*datasets, *detectors]) or "none"
        raise KneemlError(f"params.yaml lists no data set {name}. It lists: {known}.")
    models = {key: model for key, model in params.models.items() if model.datasets != [name]}
    for key, model in models.items():
        others = [source for source in model.datasets if source != name]
        shares = {source: share for source, share in model.shares.items() if source != name}
        left_out = None if model.leave_out == name else model.leave_out
        changes = {"datasets": others, "shares": shares, "leave_out": left_out}
        models[key] = model.model_copy(update=changes)
    lists = {"datasets": datasets, "models": models, "detectors": detectors}
    was_in_use = params.xray.preprocess.detector == name
    write_values(workspace, lists | ({DETECTOR: None} if was_in_use else {}))
    lines = [f"Dropped {key} from params.yaml." for key in params.models if key not in models]
    path = workspace.root / entry.path
    places = [(workspace.root / other.path).resolve() for other in (datasets | detectors).values()]
    here = path.resolve()
    in_use = any(other.is_relative_to(here) or here.is_relative_to(other) for other in places)
    if path == workspace.root / LINKED / name and path.is_symlink() and not in_use:
        path.unlink()
        return [*lines, f"Removed the link {path}."]
    if path == workspace.root / DATA / name and not in_use:
        return lines + delete_copy(workspace, path)
    return [*lines, f"Removed {name} from params.yaml, and left {path} as it is."]
