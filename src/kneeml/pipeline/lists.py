"""Keeping the lists of params.yaml in step with the data."""

from pathlib import Path

from kneeml.data.manifest import prefixed
from kneeml.data.readers.source import PHANTOM_MARK, Source
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.params.schema import Boxes, Dataset, Model, Selection
from kneeml.pipeline.copying import delete_copy
from kneeml.pipeline.params_file import DETECTOR, VIEWS, write_values
from kneeml.runtime.settings import TaskName
from kneeml.workspace import DATA, LINKED, Workspace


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
    task: TaskName, name: str, label: str | None, source: Source
) -> tuple[str, Model]:
    present = [column.removeprefix("label_") for column in prefixed(source.cases, "label_")]
    return task_named(task).conventions.default_model(name, label, present)


def enlist(
    workspace: Workspace, name: str, dataset: Dataset, model_name: str, model: Model
) -> list[str]:
    """List the data set, point the model at it, and retire the phantoms."""
    params = workspace.params()
    datasets, models = params.datasets | {name: dataset}, dict(params.models)
    retired = [
        other
        for other, old in datasets.items()
        if old.task == dataset.task
        and holds_phantoms(workspace, old)
        and not holds_phantoms(workspace, dataset)
    ]
    models.setdefault(model_name, model)
    lines = []
    for key, old in models.items():
        if key == model_name and name in old.datasets:
            lines.append(f"{key} trains on {' and '.join(old.datasets)}.")
        elif key == model_name or set(old.sources) & set(retired):
            instead = f", instead of {' and '.join(old.sources)}" if old.dataset != name else ""
            lines.append(f"{key} trains on {name}{instead}.")
            label = model.label if key == model_name else old.label
            models[key] = old.model_copy(
                update={"dataset": name, "datasets": [], "shares": {}, "label": label}
            )
    write_values(workspace, {"datasets": datasets, "models": models})
    for other in retired:
        lines += remove(workspace, other)
        lines.append(f"Retired {other}: real data and phantoms never mix.")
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
    models = {key: model for key, model in params.models.items() if model.sources != [name]}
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
