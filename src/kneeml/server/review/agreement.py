"""How well a reader and a model agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kneeml.evaluation.kappa import quadratic_kappa
from kneeml.server.review.graders import Grader
from kneeml.server.review.records import Decision

MIN_FOR_KAPPA = 10


@dataclass(frozen=True)
class Agreement:
    blind: bool
    knees: int
    same: int
    kappa: float | None
    """With quadratic weights. There is none on few knees, or if either has used one class alone."""
    counts: list[list[int]]
    """The reader's classes by the model's."""


def agreements(decisions: Sequence[Decision], grader: Grader) -> list[Agreement]:
    """On the exported knees that this model answered, with the blind ones apart."""
    classes = list(grader.classes)
    class_of = {label: n for n, group in enumerate(grader.classes.values()) for label in group}
    counts = {is_blind: np.zeros((len(classes),) * 2, int) for is_blind in (True, False)}
    for one in decisions:
        if one.model_id == grader.model_id and one.model_said and one.label in class_of:
            counts[bool(one.blind)][class_of[one.label], classes.index(one.model_said)] += 1
    return [_agreement(is_blind, table) for is_blind, table in counts.items() if table.any()]


def _agreement(blind: bool, counts: np.ndarray) -> Agreement:
    classes_used = min(np.count_nonzero(counts.sum(axis=axis)) for axis in (0, 1))
    has_kappa = counts.sum() >= MIN_FOR_KAPPA and classes_used > 1
    kappa = float(quadratic_kappa(counts)) if has_kappa else None
    return Agreement(blind, int(counts.sum()), int(counts.trace()), kappa, counts.tolist())
