"""Trying each way by cross-validation, or setting an operating point."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from kneeml.errors import KneemlError
from kneeml.evaluation.adaptation_choice import (
    choose,
    choose_for_each_fold,
    is_clear_gain,
    ranked_probability_score,
    threshold_for,
)
from kneeml.evaluation.calibration import Calibrated
from kneeml.evaluation.intervals import Estimate, Floats, Statistic
from kneeml.evaluation.metrics import first_positive
from kneeml.evaluation.predictions import Predictions
from kneeml.models.objective import Objective
from kneeml.pipeline.adaptation.local import FOLDS, Chosen, Local
from kneeml.pipeline.adaptation.retraining import Retraining
from kneeml.registry.packaging.bundling import earned_confidence
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.confidence import Confidence

NOTHING, CALIBRATION = "nothing", "a new calibration"
HEAD, FINE_TUNING = "a new head", "fine-tuning"
SHARES, DRAWS = (0.125, 0.25, 0.5, 1.0), 5


@dataclass(frozen=True)
class Curve:
    """How a figure grows with the number of labels."""

    figure: str
    points: dict[int, Estimate]
    more_would_help: bool


@dataclass(frozen=True)
class Outcome:
    way: str
    calibration: Calibration
    after: Predictions
    """What is reported: no case had a part in choosing how it is called."""
    tried: dict[str, Predictions]
    """Each way's held-out calls, on which the choice was made."""
    confidence: Confidence | None
    objective: Objective | None = None
    """None if the weights stay as they are."""
    curve: Curve | None = None

    @property
    def sets_point(self) -> bool:
        return NOTHING not in self.tried


def try_ways(
    local: Local, retraining: Retraining | None = None, fine_tune: bool = False
) -> Outcome:
    blind, logits = local.blind, {CALIBRATION: local.logits}
    if retraining:
        logits[HEAD] = local.held_out(lambda held, _: retraining.head_logits(~held)[held])
        if fine_tune:
            logits[FINE_TUNING] = local.held_out(retraining.fine_tuned_logits)
    way, tried, after = cross_validate(local, logits)
    objective, calibration = None, local.settings.target.calibration
    if retraining and way == HEAD:
        objective = retraining.with_head()
    elif retraining and way == FINE_TUNING:
        print("Fine-tuning on all cases.", flush=True)
        objective = retraining.fine_tuned(np.ones_like(blind))
    if way != NOTHING:
        # A network is too sure of the cases that it learnt from, so held-out logits calibrate it.
        calibration = _fit(local, logits[way], blind)

    def learn(chosen: Chosen) -> Floats:
        if retraining:
            return np.asarray(softmax(retraining.head_logits(chosen), axis=1))
        return _fit(local, local.logits, chosen).probabilities(local.logits)

    curve = label_curve(local, learn)
    return Outcome(way, calibration, after, tried, _confidence(local, after), objective, curve)


def cross_validate(
    local: Local, logits: dict[str, Floats]
) -> tuple[str, dict[str, Predictions], Predictions]:
    """From each way's held-out logits: the way to take, and an outcome's `tried` and `after`."""
    blind = local.blind
    truth, people, fold = local.truth[blind], local.people[blind], local.fold[blind]
    tried = {NOTHING: local.before} | {way: _calibrated(local, logits[way]) for way in logits}

    errors = {way: ranked_probability_score(truth, tried[way].y_prob[blind]) for way in tried}
    way = choose(errors, people)
    # A model that stays as it is has its parent's figures, whatever single folds would choose.
    ways = [way] * len(fold) if way == NOTHING else choose_for_each_fold(errors, people, fold)
    by_fold = dict(zip(fold, ways, strict=True))
    after = replace(
        local.before,
        y_prob=local.held_out(lambda held, number: tried[by_fold[number]].y_prob[held]),
        y_pred=local.held_out(lambda held, number: tried[by_fold[number]].y_pred[held]),
    )
    return way, tried, after


def set_operating_point(local: Local, goal: str, at_least: float) -> Outcome:
    """All the labels are blind."""
    target, before = local.settings.target, local.before
    old, cut = target.calibration, first_positive(target.classes)
    is_positive, scores = before.binary.y_true == 1, before.binary.y_score
    if min(len(set(local.fold[is_positive])), len(set(local.fold[~is_positive]))) < 2:
        raise KneemlError(
            f"An operating point needs several people below {target.class_names[cut]} and from it "
            "up. Label more."
        )

    def fitted_on(learn: Chosen) -> Calibration:
        threshold = threshold_for(is_positive[learn], scores[learn], goal, at_least)
        if old.threshold is None:
            return replace(old, cut=cut, cut_threshold=threshold)
        return replace(old, threshold=threshold)

    y_pred = local.held_out(lambda held, _: fitted_on(~held).decide(before.y_prob[held]))
    after, way = replace(before, y_pred=y_pred), f"{goal} {at_least:g}"
    calibration = fitted_on(np.ones_like(is_positive))
    return Outcome(way, calibration, after, {way: after}, _confidence(local, after))


def label_curve(local: Local, learn: Callable[[Chosen], Floats]) -> Curve:
    """`learn` gives every case's probabilities, from the cases to learn from.

    Each point is a mean over random draws of people from the training folds. All labels are learnt
    from, and the blind ones measure.
    """

    def answers(share: float, draw: int) -> Floats:
        def of_fold(held: Chosen, number: int) -> Floats:
            people = np.random.default_rng([draw, number]).permutation(
                np.unique(local.people[~held])
            )
            return learn(np.isin(local.people, people[: max(round(share * len(people)), 1)]))[held]

        return local.held_out(of_fold)[local.blind]

    blind = local.before.subset(local.blind)
    figure = "kappa" if blind.classes[2:] else "auc"
    unfitted = Calibration(1.0, [], None, median=local.settings.target.calibration.median)
    points, errors = {0: blind.estimates[figure]}, []
    for share in SHARES:
        draws = [answers(share, draw) for draw in range(DRAWS if share < 1 else 1)]
        runs = (Predictions.decided(blind.cases, blind.classes, p, unfitted) for p in draws)
        labels = round(share * len(local.truth) * (FOLDS - 1) / FOLDS)
        points[labels] = Statistic.over([run.statistics[figure] for run in runs]).estimate()
        errors.append(np.mean([ranked_probability_score(blind.y_true, p) for p in draws], axis=0))
    return Curve(figure, points, is_clear_gain(errors[-2] - errors[-1], blind.people))


def _fit(local: Local, logits: Floats, learn: Chosen) -> Calibration:
    median = local.settings.target.calibration.median
    return Calibrated.fit(logits[learn], local.truth[learn], median).calibration


def _calibrated(local: Local, logits: Floats) -> Predictions:
    """Each fold under a calibration that the other folds give.

    Labels that followed the model's answer would make it too sure, so only blind ones count.
    """
    fits = [_fit(local, logits, local.blind & (local.fold != number)) for number in range(FOLDS)]
    y_prob = local.held_out(lambda held, number: fits[number].probabilities(logits[held]))
    y_pred = local.held_out(lambda held, number: fits[number].decide(y_prob[held]))
    return replace(local.before, y_prob=y_prob, y_pred=y_pred)


def _confidence(local: Local, after: Predictions) -> Confidence | None:
    blind = after.subset(local.blind)
    return None if local.settings.phantom else earned_confidence(blind, local.arrays)
