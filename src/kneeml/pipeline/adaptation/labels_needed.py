"""How the figures grow with the number of labels, and whether more would still help."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kneeml.evaluation.intervals import Estimate, Floats, Statistic
from kneeml.evaluation.predictions import Predictions
from kneeml.evaluation.selection import is_clear_gain, ranked_probability_score
from kneeml.pipeline.adaptation.local import FOLDS, Local
from kneeml.pipeline.adaptation.outcome import held_out
from kneeml.pipeline.adaptation.retraining import Chosen
from kneeml.runtime.calibration import Calibration

SHARES, DRAWS = (0.125, 0.25, 0.5, 1.0), 5
Learner = Callable[[Chosen], Floats]
"""From the cases to learn from, to every case's probabilities."""


@dataclass(frozen=True)
class Curve:
    figure: str
    points: dict[int, Estimate]
    """By the number of labels."""
    more_would_help: bool


def label_curve(local: Local, before: Predictions, learn: Learner, median: bool) -> Curve:
    """Each point is a mean over random draws of people from the training folds.

    All labels are learnt from, and the blind ones measure.
    """
    figure = "kappa" if before.classes[2:] else "auc"
    blind, calibration = before.subset(local.blind), Calibration(1.0, [], None, median=median)
    points, errors = {0: blind.estimates[figure]}, []
    for share in SHARES:
        seeds = range(DRAWS if share < 1 else 1)
        draws = [_answers(local, learn, share, seed)[local.blind] for seed in seeds]
        runs = (Predictions.decided(blind.cases, blind.classes, p, calibration) for p in draws)
        labels = round(share * len(local.truth) * (FOLDS - 1) / FOLDS)
        points[labels] = Statistic.over([run.statistics[figure] for run in runs]).estimate()
        errors.append(np.mean([ranked_probability_score(blind.y_true, p) for p in draws], axis=0))
    return Curve(figure, points, is_clear_gain(errors[-2] - errors[-1], blind.people))


def _answers(local: Local, learn: Learner, share: float, draw: int) -> Floats:
    def of_fold(held: Chosen, number: int) -> Floats:
        people = np.random.default_rng([draw, number]).permutation(np.unique(local.people[~held]))
        drawn = np.isin(local.people, people[: max(round(share * len(people)), 1)])
        return learn(drawn)[held]

    return held_out(local, of_fold)
