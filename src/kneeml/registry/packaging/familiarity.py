"""Fitting what an MRI model finds familiar."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kneeml.runtime.calibration import Floats
from kneeml.runtime.mri.familiarity import Familiar, features_of

Exams = Iterable[NDArray[np.uint8]]
MOST_AXES, LEAST_CASES = 16, 10
MARGIN = 2.0
"""The limit, in multiples of the distance that nine in ten validation views stay within."""


def save_familiar(folder: Path, views: Sequence[str], train: Exams, val: Exams) -> None:
    seen = [
        [[features_of(view) if view.any() else None for view in exam] for exam in exams]
        for exams in (train, val)
    ]
    for index, view in enumerate(views):
        learnt, unseen = (np.array([f[index] for f in s if f[index] is not None]) for s in seen)
        if len(learnt) >= LEAST_CASES and len(unseen):
            fit_familiar(learnt, unseen).save(folder, view)


def fit_familiar(train: Floats, val: Floats) -> Familiar:
    """Training cases lie closer than new ones do, so unseen ones set the limit."""
    mean, count = train.mean(axis=0), min(MOST_AXES, len(train) // 4, train.shape[1] // 2)
    _, singular, axes = np.linalg.svd(train - mean, full_matrices=False)
    variances = singular**2 / len(train)
    rest = max(variances[count:].sum() / (train.shape[1] - count), 1e-12)
    familiar = Familiar(mean, axes[:count], np.append(variances[:count].clip(rest), rest))
    return replace(familiar, limit=MARGIN * float(np.quantile(familiar.distance(val), 0.9)))
