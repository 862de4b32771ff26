"""Keeping the lists of params.yaml in step with the data."""

from pathlib import Path

from kneeml.data.source import PHANTOM_MARK, Source
from kneeml.errors import KneemlError
from kneeml.manifest import prefixed
from kneeml.params.load import load_params
from kneeml.params.schema import Boxes, Dataset, Model, Selection
from kneeml.paths import DATA, LINKED
from kneeml.tasks import Task, task_module
from kneeml.workspace.copying import delete_copy
from kneeml.workspace.params_file import DETECTOR, VIEWS, write_values


def is_phantom(dataset: Dataset) -> bool:
    return Path(dataset.path, PHANTOM_MARK).exists()


def real_data(task: Task) -> list[str]:
    return [
        name
        for name, dataset in load_params().datasets.items()
        if dataset.task == task and not is_phantom(dataset) and name != f"{task}-phantoms"
    ]


def default_model(task: Task, name: str, label: str | None, source: Source) -> tuple[str, Model]:
    present = [column.removeprefix("label_") for column in prefixed(source.cases, "label_")]
    model_name, model = task_module(task, "data.conventions").default_model(name, label, present)
    return model_name, model


def enlist(name: str, dataset: Dataset, model_name: str, model: Model) -> list[str]:
    """List the data set, point the model at it, and retire the phantoms."""
    params = load_params()
    datasets, models = params.datasets | {name: dataset}, dict(params.models)
    retired = [
        other
        for other, old in datasets.items()
        if old.task == dataset.task and is_phantom(old) and not is_phantom(dataset)
    ]
    models.setdefault(model_name, model)
    lines = []
    for key, old in models.items():
        if key == model_name or old.dataset in retired:
            instead = f", instead of {old.dataset}" if old.dataset != name else ""
            lines.append(f"{key} trains on {name}{instead}.")
            label = model.label if key == model_name else old.label
            models[key] = old.model_copy(update={"dataset": name, "label": label})
    write_values({"datasets": datasets, "models": models})
    for other in retired:
        lines += remove(other)
        lines.append(f"Retired {other}: real data and phantoms never mix.")
    return lines


def match_views(task: Task, source: Source) -> list[str]:
    """List the data's views in params.yaml, unless it has those that are listed."""
    views = [column.removeprefix("file_") for column in prefixed(source.cases, "file_")]
    if task != "mri" or "study" in views or set(load_params().mri.preprocess.views) <= set(views):
        return []
    write_values({VIEWS: views})
    return [f"{VIEWS} is now {', '.join(views)}."]


def enlist_boxes(name: str, folder: Path, source: Source, select: Selection) -> list[str]:
    detectors = load_params().detectors | {name: Boxes(path=folder.as_posix(), select=select)}
    write_values({"detectors": detectors, DETECTOR: name})
    knees, films = (source.cases["box"] != "").sum(), source.cases["file_image"].nunique()
    return [
        f"{knees} knees on {films} films.",
        f"A detector will train on them. To go back to the starter, set {DETECTOR} to null.",
    ]


def remove(name: str) -> list[str]:
    """Drop a data set, its models and the workspace's copy. Registered versions stay."""
    params = load_params()
    datasets, detectors = dict(params.datasets), dict(params.detectors)
    entry = datasets.pop(name, None) or detectors.pop(name, None)
    if not entry:
        known = ", ".join([*datasets, *detectors]) or "none"
        raise KneemlError(f"params.yaml lists no data set {name}. It lists: {known}.")
    models = {key: model for key, model in params.models.items() if model.dataset != name}
    starter = {DETECTOR: None} if params.xray.preprocess.detector == name else {}
    write_values({"datasets": datasets, "models": models, "detectors": detectors, **starter})
    lines = [f"Dropped {key} from params.yaml." for key in params.models if key not in models]
    path = Path(entry.path)
    others = [Path(other.path).resolve() for other in (datasets | detectors).values()]
    here = path.resolve()
    in_use = any(other.is_relative_to(here) or here.is_relative_to(other) for other in others)
    if path == LINKED / name and path.is_symlink() and not in_use:
        path.unlink()
        return [*lines, f"Removed the link {path}."]
    if path == DATA / name and not in_use:
        return lines + delete_copy(path)
    return [*lines, f"Removed {name} from params.yaml, and left {path} as it is."]
