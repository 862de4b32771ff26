"""How the figures grow with the number of labels, and whether more would still help."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kneeml.adaptation.local import FOLDS, Local
from kneeml.adaptation.outcome import Calls, held_out
from kneeml.adaptation.ways import Chosen
from kneeml.evaluation.choosing import is_clear_gain, ranked_error
from kneeml.evaluation.intervals import Estimate, Floats, Jackknife, Statistic
from kneeml.evaluation.metrics import figures, scores_from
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


def label_curve(local: Local, before: Calls, learn: Learner, median: bool) -> Curve:
    """Each point is a mean over random draws of people from the training folds.

    All labels are learnt from, and the blind ones measure.
    """
    figure = "kappa" if before.each.shape[1] > 2 else "auc"
    blind = local.blind
    truth, people = local.truth[blind], local.people[blind]
    knife, errors = Jackknife(people), []
    decide = Calibration(1.0, [], None, median=median).decide

    def measured(each: Floats, called: NDArray[np.int64]) -> Statistic:
        return figures(truth, scores_from(each), called, knife)[figure]

    points = {0: measured(before.each[blind], before.called[blind]).estimate()}
    for share in SHARES:
        seeds = range(DRAWS if share < 1 else 1)
        draws = [_answers(local, learn, share, seed)[blind] for seed in seeds]
        labels = round(share * len(local.truth) * (FOLDS - 1) / FOLDS)
        points[labels] = Statistic.over([measured(e, decide(e)) for e in draws]).estimate()
        errors.append(np.mean([ranked_error(truth, each) for each in draws], axis=0))
    return Curve(figure, points, is_clear_gain(errors[-2] - errors[-1], people))


def _answers(local: Local, learn: Learner, share: float, draw: int) -> Floats:
    def of_fold(held: Chosen, number: int) -> Floats:
        people = np.random.default_rng([draw, number]).permutation(np.unique(local.people[~held]))
        drawn = np.isin(local.people, people[: max(round(share * len(people)), 1)])
        return learn(drawn)[held]

    return held_out(local, of_fold)
