"""The cases in a user's files and folders."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kneeml.errors import KneemlError
from kneeml.serving.settings import Settings
from kneeml.tasks import task_module


def find_cases(settings: Settings, paths: Sequence[Path]) -> pd.DataFrame:
    inputs = task_module(settings.task, "inference.prepare").inputs(settings.preprocess)
    found: list[pd.DataFrame] = []
    for path in paths:
        if not path.exists():
            raise KneemlError(f"{path} does not exist. Check the path.")
        found.append(task_module(settings.task, "data.sources").find_cases(path, inputs))
        if found[-1].empty:
            raise KneemlError(f"{path} holds nothing that this model reads. Check the path.")
    return pd.concat(found, ignore_index=True).fillna("")
