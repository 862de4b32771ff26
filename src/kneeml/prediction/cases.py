"""The cases in a user's files and folders, and what is left over."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kneeml.data.readers.source import note_unused, unused_files
from kneeml.data.tasks import task_named
from kneeml.errors import LOG, KneemlError
from kneeml.runtime.preprocessing import preprocessor_for
from kneeml.runtime.settings import Settings
from kneeml.workspace.params.schema import AS_IT_IS, Selection


def find_cases(
    settings: Settings, paths: Sequence[Path], select: Selection = AS_IT_IS
) -> pd.DataFrame:
    inputs = preprocessor_for(settings.task).inputs(settings.preprocess)
    found: list[pd.DataFrame] = []
    for path in paths:
        if not path.exists():
            raise KneemlError(f"{path} does not exist. Check the path.")
        cases = task_named(settings.task).reader.find_cases(path, inputs, select)
        notes = passed_over(path, cases)
        if cases.empty:
            fault = f"{path} holds nothing that this model reads. Check the path."
            raise KneemlError(" ".join([fault, *notes]))
        for note in notes:
            LOG.warning("%s", note)
        found.append(cases)
    return pd.concat(found, ignore_index=True).fillna("")


def passed_over(folder: Path, cases: pd.DataFrame) -> list[str]:
    """A note that counts, by kind, the folder's files that are part of no case."""
    return [f"In {folder}, {note}" for note in note_unused(unused_files(folder, cases))]
