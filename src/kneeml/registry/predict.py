"""Scoring a user's files and folders with a registered model."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kneeml.errors import KneemlError
from kneeml.registry.contents import KNEE
from kneeml.registry.scoring import score
from kneeml.registry.versions import find_package
from kneeml.serving.settings import Settings
from kneeml.tasks import task_module


def predict_paths(model: str, paths: Sequence[Path], side: str | None = None) -> pd.DataFrame:
    if missing := [path for path in paths if not path.exists()]:
        raise KneemlError(f"{missing[0]} does not exist. Check the path.")
    package = find_package(model)
    settings = Settings.load(package / KNEE)
    inputs = task_module(settings.task, "inference.prepare").inputs(settings.preprocess)
    found = [task_module(settings.task, "data.sources").find_cases(p, inputs) for p in paths]
    for path, cases in zip(paths, found, strict=True):
        if cases.empty:
            raise KneemlError(f"{path} holds nothing that {model} reads. Check the path.")
    cases = pd.concat(found, ignore_index=True).fillna("")
    return score(package, cases.assign(side=side) if side else cases)
