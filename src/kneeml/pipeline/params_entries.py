"""Keeping the lists of params.yaml in step with the data."""

import os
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


def holds_phantoms(workspace: Workspace, dataset: Dataset) -> bool:
    return (workspace.root / dataset.path / PHANTOM_MARK).exists()


def real_data(workspace: Workspace, task: TaskName) -> list[str]:
    return [
        name
        for name, dataset in workspace.params().datasets.items()
        if dataset.task == task
        and not holds_phantoms(workspace, dataset)
        and name != f"{task}-phantoms"
    ]


def default_model(
    workspace: Workspace, dataset: tuple[str, Dataset], label: str | None, source: Source
) -> tuple[str, Model]:
    """The model that is to train on a data set, and its name. One that is listed keeps its keys."""
    name, entry = dataset
    cases = used(source.cases)
    present = {c.removeprefix("label_"): set(cases[c]) for c in prefixed(cases, "label_")}
    is_drawn = holds_phantoms(workspace, entry)
    # The demo asks the seed paper's question.
    asked = label or ("0,2" if is_drawn and entry.task == "xray" else None)
    key, new = task_named(entry.task).conventions.default_model(name, asked, present)
    params = workspace.params()
    if (old := params.models.get(key)) and entry.task == "xray" and old.classes != new.classes:
        has_its_classes = all({*map(str, its)} & present["grade"] for its in old.classes.values())
        if not is_drawn and all(
            holds_phantoms(workspace, params.datasets[s]) for s in old.datasets
        ):
            old = old.model_copy(update={"classes": new.classes})
        elif label or not has_its_classes:
            # A name keeps its classes, since the gate compares its versions.
            old = params.models.get(key := name_by_classes(new))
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
    old, sources = (models := workspace.params().models).get(key), " and ".join(model.datasets)
    write_values(workspace, {"models": models | {key: model}})
    instead = (
        f", instead of {' and '.join(old.datasets)}"
        if old and old.datasets != model.datasets
        else ""
    )
    return [f"{key} trains on {sources}{instead}."]


def retire_phantoms(workspace: Workspace, task: TaskName) -> list[str]:
    """With the models that still train on them."""
    lines = []
    for name, dataset in workspace.params().datasets.items():
        if dataset.task == task and holds_phantoms(workspace, dataset):
            lines += [
                *remove(workspace, name),
                f"Retired {name}: real data and phantoms never mix.",
            ]
    return lines


def match_views(workspace: Workspace, task: TaskName, source: Source) -> list[str]:
    """List the data's views in params.yaml, unless it has those that are listed."""
    views = [column.removeprefix("file_") for column in prefixed(source.cases, "file_")]
    if (
        task != "mri"
        or "study" in views
        or set(workspace.params().mri.preprocess.views) <= set(views)
    ):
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
    detector = {DETECTOR: None} if params.xray.preprocess.detector == name else {}
    write_values(
        workspace, {"datasets": datasets, "models": models, "detectors": detectors, **detector}
    )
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
