"""Trying each way by cross-validation, or setting an operating point."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneeml.adaptation.local import FOLDS, Local
from kneeml.adaptation.ways import CALIBRATION, FINE_TUNING, HEAD, NOTHING, Chosen, Retraining
from kneeml.errors import KneemlError
from kneeml.evaluation.calibration import Calibrated
from kneeml.evaluation.choosing import choose, choose_for_each_fold, ranked_error, threshold_for
from kneeml.evaluation.confidence import fit_confidence
from kneeml.evaluation.intervals import Floats
from kneeml.evaluation.metrics import first_positive
from kneeml.models.objective import Objective
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.confidence import Confidence
from kneeml.runtime.settings import Settings
from kneeml.runtime.texture import texture_of


@dataclass(frozen=True)
class Calls:
    """Each case's probabilities, and the number of the class that is called."""

    each: Floats
    called: NDArray[np.int64]

    def of(self, cases: Chosen) -> "Calls":
        return Calls(self.each[cases], self.called[cases])


@dataclass(frozen=True)
class Outcome:
    way: str
    calibration: Calibration
    objective: Objective | None
    """None if the weights stay as they are."""
    before: Calls
    after: Calls
    """What is reported: no case had a part in choosing how it is called."""
    tried: dict[str, Calls]
    """Each way's held-out calls, on which the choice was made."""
    confidence: Confidence | None


def try_ways(
    settings: Settings, local: Local, each: Floats, retraining: Retraining | None, fine_tune: bool
) -> Outcome:
    """`each` holds probabilities that the model gave without knowing these labels."""
    blind, old = local.blind, settings.calibration
    truth, people, fold = local.truth[blind], local.people[blind], local.fold[blind]
    logits = {CALIBRATION: logits_behind(local.probabilities, old)}
    if retraining:
        logits[HEAD] = held_out(local, lambda held, _: retraining.head_logits(~held)[held])
    if retraining and fine_tune:

        def fine_tuned(_: Chosen, number: int) -> Floats:
            print(f"Fine-tuning without fold {number + 1} of {FOLDS}.", flush=True)
            return retraining.fine_tuned_logits(number)

        logits[FINE_TUNING] = held_out(local, fine_tuned)
    before = Calls(each, old.decide(each))
    tried = {NOTHING: before}
    tried |= {way: _calibrated(local, logits[way], old.median) for way in logits}

    errors = {way: ranked_error(truth, calls.each[blind]) for way, calls in tried.items()}
    way = choose(errors, people)
    by_fold = dict(zip(fold, choose_for_each_fold(errors, people, fold), strict=True))
    after = Calls(
        held_out(local, lambda held, number: tried[by_fold[number]].each[held]),
        held_out(local, lambda held, number: tried[by_fold[number]].called[held]),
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
    settings: Settings, local: Local, each: Floats, goal: str, at_least: float
) -> Outcome:
    """`each` holds probabilities that the model gave without knowing these labels, all blind."""
    old, cut = settings.calibration, first_positive(settings.classes)
    is_positive, scores = local.truth >= cut, each[:, cut:].sum(axis=1)
    if min(len(set(local.fold[is_positive])), len(set(local.fold[~is_positive]))) < 2:
        name = list(settings.classes)[cut]
        raise KneemlError(
            f"An operating point needs several people below {name} and from it up. Label more."
        )

    def fitted_on(learn: Chosen) -> Calibration:
        threshold = threshold_for(is_positive[learn], scores[learn], goal, at_least)
        if old.threshold is None:
            return replace(old, cut=cut, cut_threshold=threshold)
        return replace(old, threshold=threshold)

    after = Calls(each, held_out(local, lambda held, _: fitted_on(~held).decide(each[held])))
    way, calibration = f"{goal} {at_least:g}", fitted_on(np.ones(len(each), bool))
    before, confidence = Calls(each, old.decide(each)), _confidence(settings, local, after)
    return Outcome(way, calibration, None, before, after, {way: after}, confidence)


def logits_behind(probabilities: Floats, calibration: Calibration) -> Floats:
    """The network's own, up to a constant for each case."""
    return np.asarray((np.log(probabilities.clip(1e-300)) - calibration.biases) / calibration.scale)


def held_out(local: Local, of_fold: Callable[[Chosen, int], NDArray[Any]]) -> NDArray[Any]:
    """Puts what is found for each fold's cases back into the order of the cases."""
    parts = [of_fold(local.fold == number, number) for number in range(FOLDS)]
    return np.concatenate(parts)[np.argsort(np.argsort(local.fold, kind="stable"))]


def _confidence(settings: Settings, local: Local, after: Calls) -> Confidence | None:
    if settings.phantom:
        return None
    blind, calls = local.blind, after.of(local.blind)
    textures = np.array([texture_of(local.arrays[row]) for row in local.cases["row"][blind]])
    return fit_confidence(
        calls.each, calls.called, local.truth[blind], local.people[blind], textures
    )


def _calibrated(local: Local, logits: Floats, median: bool) -> Calls:
    """Each fold under a calibration that the other folds give.

    Labels that followed the model's answer would make it too sure, so only blind ones count.
    """
    rests = [local.blind & (local.fold != number) for number in range(FOLDS)]
    fits = [Calibrated.fit(logits[rest], local.truth[rest], median) for rest in rests]
    each = held_out(local, lambda held, n: fits[n].calibration.probabilities(logits[held]))
    return Calls(each, held_out(local, lambda held, n: fits[n].calibration.decide(each[held])))
