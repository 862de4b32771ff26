"""Trying each way by cross-validation, or setting an operating point."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneeml.errors import KneemlError
from kneeml.evaluation.calibration import Calibrated
from kneeml.evaluation.confidence import fit_confidence
from kneeml.evaluation.intervals import Floats
from kneeml.evaluation.metrics import first_positive
from kneeml.evaluation.predictions import Predictions
from kneeml.evaluation.selection import (
    choose,
    choose_for_each_fold,
    ranked_probability_score,
    threshold_for,
)
from kneeml.models.objective import Objective
from kneeml.pipeline.adaptation.local import FOLDS, Local
from kneeml.pipeline.adaptation.retraining import (
    CALIBRATION,
    FINE_TUNING,
    HEAD,
    NOTHING,
    Chosen,
    Retraining,
)
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.confidence import Confidence, texture_of
from kneeml.runtime.settings import Settings


@dataclass(frozen=True)
class Outcome:
    way: str
    calibration: Calibration
    objective: Objective | None
    """None if the weights stay as they are."""
    before: Predictions
    after: Predictions
    """What is reported: no case had a part in choosing how it is called."""
    tried: dict[str, Predictions]
    """Each way's held-out calls, on which the choice was made."""
    confidence: Confidence | None


def try_ways(
    settings: Settings, local: Local, y_prob: Floats, retraining: Retraining | None, fine_tune: bool
) -> Outcome:
    """`y_prob` holds probabilities that the model gave without knowing these labels."""
    blind, old = local.blind, settings.target.calibration
    truth, people, fold = local.truth[blind], local.people[blind], local.fold[blind]
    logits = {CALIBRATION: logits_behind(local.probabilities, old)}
    if retraining:
        logits[HEAD] = held_out(local, lambda held, _: retraining.head_logits(~held)[held])
    if retraining and fine_tune:

        def fine_tuned(_: Chosen, number: int) -> Floats:
            print(f"Fine-tuning without fold {number + 1} of {FOLDS}.", flush=True)
            return retraining.fine_tuned_logits(number)

        logits[FINE_TUNING] = held_out(local, fine_tuned)
    before = Predictions.decided(local.cases, settings.target.class_names, y_prob, old)
    tried = {NOTHING: before}
    tried |= {way: _calibrated(local, before, logits[way], old.median) for way in logits}

    errors = {way: ranked_probability_score(truth, tried[way].y_prob[blind]) for way in tried}
    way = choose(errors, people)
    by_fold = dict(zip(fold, choose_for_each_fold(errors, people, fold), strict=True))
    after = replace(
        before,
        y_prob=held_out(local, lambda held, number: tried[by_fold[number]].y_prob[held]),
        y_pred=held_out(local, lambda held, number: tried[by_fold[number]].y_pred[held]),
    )
    objective = None
    if retraining and way == HEAD:
        objective = retraining.with_head()
    elif retraining and way == FINE_TUNING:
        print("Fine-tuning on all cases.", flush=True)
        objective = retraining.fine_tuned()
    calibration = old
    if way != NOTHING:
        # A network is too sure of the cases that it learnt from, so held-out logits calibrate it.
        calibration = Calibrated.fit(logits[way][blind], truth, old.median).calibration
    confidence = _confidence(settings, local, after)
    return Outcome(way, calibration, objective, before, after, tried, confidence)


def set_operating_point(
    settings: Settings, local: Local, y_prob: Floats, goal: str, at_least: float
) -> Outcome:
    """`y_prob` holds probabilities that the model gave without knowing these labels, all blind."""
    old, cut = settings.target.calibration, first_positive(settings.target.classes)
    before = Predictions.decided(local.cases, settings.target.class_names, y_prob, old)
    is_positive, scores = before.binary.y_true == 1, before.binary.y_score
    if min(len(set(local.fold[is_positive])), len(set(local.fold[~is_positive]))) < 2:
        name = settings.target.class_names[cut]
        raise KneemlError(
            f"An operating point needs several people below {name} and from it up. Label more."
        )

    def fitted_on(learn: Chosen) -> Calibration:
        threshold = threshold_for(is_positive[learn], scores[learn], goal, at_least)
        if old.threshold is None:
            return replace(old, cut=cut, cut_threshold=threshold)
        return replace(old, threshold=threshold)

    y_pred = held_out(local, lambda held, _: fitted_on(~held).decide(y_prob[held]))
    after = replace(before, y_pred=y_pred)
    way, calibration = f"{goal} {at_least:g}", fitted_on(np.ones(len(y_prob), bool))
    confidence = _confidence(settings, local, after)
    return Outcome(way, calibration, None, before, after, {way: after}, confidence)


def logits_behind(probabilities: Floats, calibration: Calibration) -> Floats:
    """The network's own, up to a constant for each case."""
    return np.asarray((np.log(probabilities.clip(1e-300)) - calibration.biases) / calibration.scale)


def held_out(local: Local, of_fold: Callable[[Chosen, int], NDArray[Any]]) -> NDArray[Any]:
    """Puts what is found for each fold's cases back into the order of the cases."""
    parts = [of_fold(local.fold == number, number) for number in range(FOLDS)]
    return np.concatenate(parts)[np.argsort(np.argsort(local.fold, kind="stable"))]


def _confidence(settings: Settings, local: Local, after: Predictions) -> Confidence | None:
    if settings.phantom:
        return None
    blind = after.subset(local.blind)
    textures = np.array([texture_of(local.arrays[row]) for row in blind.cases["row"]])
    people = local.people[local.blind]
    return fit_confidence(blind.y_prob, blind.y_pred, blind.y_true, people, textures)


def _calibrated(local: Local, before: Predictions, logits: Floats, median: bool) -> Predictions:
    """Each fold under a calibration that the other folds give.

    Labels that followed the model's answer would make it too sure, so only blind ones count.
    """
    rests = [local.blind & (local.fold != number) for number in range(FOLDS)]
    fits = [Calibrated.fit(logits[rest], local.truth[rest], median) for rest in rests]
    y_prob = held_out(local, lambda held, n: fits[n].calibration.probabilities(logits[held]))
    y_pred = held_out(local, lambda held, n: fits[n].calibration.decide(y_prob[held]))
    return replace(before, y_prob=y_prob, y_pred=y_pred)
