"""The cases in a user's files and folders, and what is left over."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kneeml.data.source import is_system_file, list_files
from kneeml.errors import LOG, KneemlError
from kneeml.manifest import prefixed
from kneeml.serving.settings import Settings
from kneeml.tasks import task_module


def find_cases(settings: Settings, paths: Sequence[Path]) -> pd.DataFrame:
    inputs = task_module(settings.task, "inference.prepare").inputs(settings.preprocess)
    found: list[pd.DataFrame] = []
    for path in paths:
        if not path.exists():
            raise KneemlError(f"{path} does not exist. Check the path.")
        cases = task_module(settings.task, "data.sources").find_cases(path, inputs)
        notes = passed_over(path, cases) if path.is_dir() else []
        if cases.empty:
            fault = f"{path} holds nothing that this model reads. Check the path."
            raise KneemlError(" ".join([fault, *notes]))
        for note in notes:
            LOG.warning("%s", note)
        found.append(cases)
    return pd.concat(found, ignore_index=True).fillna("")


def passed_over(folder: Path, cases: pd.DataFrame) -> list[str]:
    """A note that counts, by kind, the folder's files that are part of no case."""
    named = cases[prefixed(cases, "file_")].fillna("").to_numpy().flat
    used = {Path(path) for path in named if path}
    kinds = Counter(
        "hidden" if is_system_file(path.relative_to(folder)) else path.suffix.lower() or "other"
        for path in list_files(folder)
        if path not in used and used.isdisjoint(path.parents)
    )
    if not kinds:
        return []
    counts = ", ".join(f"{count} {kind[:12]}" for kind, count in kinds.most_common(8))
    return [f"Passed over {kinds.total()} files in {folder} that are part of no case: {counts}."]
