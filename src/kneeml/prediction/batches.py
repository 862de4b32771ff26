"""Scoring a user's files, with one warning if they are unlike the model's training data."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd

from kneeml.data.readers.xray.exposures import mark_repeats
from kneeml.errors import LOG
from kneeml.evaluation.drift import MIN_CASES, drifted, image_statistics
from kneeml.prediction.provenance import Reference
from kneeml.prediction.scoring import answer_all, as_table, without_arrays
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.predictor import Predictor

Draw = Callable[[Case, list[Answer]], str]


def score_batch(
    package: Path, predictor: Predictor, cases: pd.DataFrame, draw: Draw | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """The answers, and what `draw` made of each case."""
    statistics: list[dict[str, float]] = []

    def keep(case: Case, answers: list[Answer]) -> tuple[list[Answer], str]:
        statistics.extend(image_statistics(a.array) for a in answers if a.array is not None)
        return without_arrays(answers), draw(case, answers) if draw else ""

    kept = answer_all(predictor, mark_repeats(cases), keep)
    if len(statistics) >= MIN_CASES:
        _warn_if_unlike(package, pd.DataFrame(statistics))
    table = as_table(predictor, cases, [answers for answers, _ in kept])
    return table.reset_index(drop=True), [drawn for _, drawn in kept]


def _warn_if_unlike(package: Path, statistics: pd.DataFrame) -> None:
    new = {str(name): list(values) for name, values in statistics.items()}
    if names := drifted(Reference.load(package).traits, new):
        LOG.warning(
            "Warning: these images differ from the model's training data in %s, so its answers "
            "may be less accurate than its card says. Label 30 or more of them, and run "
            "`kneeml adapt` to measure that and to mend it.",
            " and ".join(names),
        )
