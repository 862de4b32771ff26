"""Turning logits into probabilities that mean what they say."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kneeml.runtime.calibration import Calibration, Floats

BINS = 10


@dataclass(frozen=True)
class Calibrated:
    """Some cases' logits, under a calibration and a threshold."""

    logits: Floats
    calibration: Calibration

    @staticmethod
    def fit(logits: Floats, y_true: NDArray[np.int64], median: bool = False) -> "Calibrated":
        # Calibrated probabilities maximise Youden's index at the share of positives. Searching
        # the ROC curve aims at the same point, and lands far from it on a few hundred cases.
        threshold = float(np.mean(y_true)) if logits.shape[1] == 2 else None
        scale, biases = fit_calibration(logits, y_true)
        return Calibrated(logits, Calibration(scale, biases, threshold, median=median))

    @staticmethod
    def fit_further(logits: Floats, y_true: NDArray[np.int64]) -> "Calibrated":
        """For a further target, whose head has seen little of a grade that these cases lack.

        Such a grade gets a mean probability of one in so many cases, at most.
        """
        calibration = Calibrated.fit(logits, y_true, median=logits.shape[1] > 2).calibration
        is_absent = np.bincount(y_true, minlength=logits.shape[1]) == 0
        for _ in range(100 * is_absent.any()):
            expected = calibration.probabilities(logits).sum(axis=0)
            biases = calibration.biases - np.log(expected.clip(1)) * is_absent
            calibration = replace(calibration, biases=biases.tolist())
        return Calibrated(logits, calibration)

    def applied_to(self, logits: Floats) -> "Calibrated":
        return replace(self, logits=logits)

    @property
    def scores(self) -> Floats:
        """The positive class's probabilities, or a column per class for more than two."""
        y_prob = self.calibration.probabilities(self.logits)
        return y_prob if self.calibration.threshold is None else y_prob[:, 1]

    @property
    def called(self) -> NDArray[np.int64]:
        return self.calibration.decide(self.calibration.probabilities(self.logits))


def fit_calibration(logits: Floats, y_true: NDArray[np.int64]) -> tuple[float, list[float]]:
    """The scale and biases for `softmax(scale * logits + biases)`: Platt's method, for two classes.

    His softened targets keep the fit finite when validation data is separated perfectly. The
    scale stays positive, so calibration never turns a model's ranking round.
    """
    from scipy.optimize import minimize  # The light install measures calibration, and fits none.
    from scipy.special import log_softmax

    classes, (present, ranks) = logits.shape[1], np.unique(y_true, return_inverse=True)
    if 1 < len(present) < classes:
        # A class that these cases happen to lack would never be called. It gets the mean bias.
        scale, fitted = fit_calibration(logits[:, present], ranks)
        biases = np.full(classes, np.mean(fitted))
        biases[present] = fitted
        return scale, biases.tolist()
    size = np.bincount(y_true, minlength=classes)[y_true, None]
    # Only the neighbours get the doubt. Far classes' low logits would make the whole fit timid.
    beside = np.abs(np.arange(classes) - y_true[:, None]) == 1
    doubt = beside / beside.sum(axis=1, keepdims=True)
    targets = (np.eye(classes)[y_true] * (size + 1) + doubt) / (size + 2)
    spread = float((logits - logits.mean(axis=0)).std()) or 1.0

    def loss(point: Floats) -> tuple[float, Floats]:
        logs = log_softmax(point[0] * logits / spread + np.append(0, point[1:]), axis=1)
        error = np.exp(logs) - targets
        gradient = np.append((error * logits / spread).sum(), error.sum(axis=0)[1:])
        return -(targets * logs).sum(), gradient

    bounds = [(1e-3, None)] + [(None, None)] * (classes - 1)
    best = minimize(loss, np.eye(classes)[0], jac=True, bounds=bounds).x
    return float(best[0] / spread), [0.0, *map(float, best[1:])]


def reliability(y_true: ArrayLike, y_prob: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """For bins of equal size: the mean probability, the share of positives and the weight."""
    order = np.argsort(np.asarray(y_prob), kind="stable")
    bins = np.array_split(order, min(BINS, len(order)))
    stated, observed = (np.array([np.asarray(v)[b].mean() for b in bins]) for v in (y_prob, y_true))
    return stated, observed, np.array([len(members) for members in bins]) / len(order)


def calibration_error(y_true: ArrayLike, y_prob: ArrayLike) -> float:
    stated, observed, weight = reliability(y_true, y_prob)
    return float(np.abs(stated - observed) @ weight)


def claims(y_true: NDArray[np.int64], y_prob: Floats) -> tuple[NDArray[np.bool_], Floats]:
    """What came true, and its stated probability: the positive class, or else the likeliest."""
    if y_prob.shape[1] == 2:
        return y_true == 1, y_prob[:, 1]
    return y_prob.argmax(axis=1) == y_true, y_prob.max(axis=1)


def cross_fit(y_prob: Floats, y_true: NDArray[np.int64], fold: NDArray[Any]) -> Floats:
    """Each case's probabilities under a calibration that was fitted without its fold."""
    logits, refitted = np.log(y_prob.clip(1e-12)), np.empty_like(y_prob)
    for held in (fold == number for number in np.unique(fold)):
        scale, biases = fit_calibration(logits[~held], y_true[~held])
        refitted[held] = Calibration(scale, biases, None).probabilities(logits[held])
    return refitted


def error_by_chance(y_prob: Floats, quantile: float = 0.99) -> float:
    """That quantile of the calibration error that true probabilities give on such samples."""
    draws = np.random.default_rng(0).random((500, len(y_prob))) < y_prob
    return float(np.quantile([calibration_error(draw, y_prob) for draw in draws], quantile))
