"""Keeping the data sets and models of params.yaml in step with the data."""

import shutil
from pathlib import Path

from kneeml.data.source import PHANTOM_MARK
from kneeml.errors import KneemlError
from kneeml.params.load import load_params
from kneeml.params.schema import Dataset, Model
from kneeml.paths import DATA, LINKED
from kneeml.workspace.params_file import write_lists


def is_phantom(dataset: Dataset) -> bool:
    return Path(dataset.path, PHANTOM_MARK).exists()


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
    write_lists(datasets, models)
    for other in retired:
        remove(other)
        lines.append(f"Retired {other}: real data and phantoms never mix.")
    return lines


def remove(name: str) -> list[str]:
    """Drop a data set, its models and the workspace's copy. Registered versions stay."""
    params = load_params()
    if name not in params.datasets:
        known = ", ".join(params.datasets) or "none"
        raise KneemlError(f"params.yaml lists no data set {name}. It lists: {known}.")
    datasets = dict(params.datasets)
    path = Path(datasets.pop(name).path)
    models = {key: model for key, model in params.models.items() if model.dataset != name}
    write_lists(datasets, models)
    lines = [f"Dropped {key} from params.yaml." for key in params.models if key not in models]
    ours = path in (DATA / name, LINKED / name)
    if not ours or any(Path(other.path) == path for other in datasets.values()):
        return [*lines, f"Removed {name} from params.yaml, and left {path} as it is."]
    if path.is_symlink():
        path.unlink()
    elif path.exists():
        shutil.rmtree(path)
    return [*lines, f"Removed {path}."]
