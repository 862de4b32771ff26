"""How good stated probabilities are, and what an answer means in a clinic."""

import numpy as np
from numpy.typing import NDArray

from kneeml.evaluation.calibration import reliability
from kneeml.evaluation.intervals import Estimate, Floats, Jackknife, critical_t, ratio

Flags = NDArray[np.bool_]
FEWEST_FOR_A_LINE = 15
"""People with each outcome, below which no calibration slope or intercept is stated."""


def brier_score(y_true: Flags, y_prob: Floats, jackknife: Jackknife) -> Estimate:
    """The mean squared error of the probabilities."""
    values = ratio(jackknife.weights @ (y_prob - y_true) ** 2, jackknife.weights.sum(axis=1))
    # A squared error varies less than half as much as a count of errors does.
    return jackknife.statistic(values, True, 2.5 * len(y_prob)).estimate()


def calibration_line(y_true: Flags, y_prob: Floats, jackknife: Jackknife) -> dict[str, Estimate]:
    """Cox's slope, and the intercept at a slope of 1. Ideally they are 1 and 0."""
    y_prob = y_prob.clip(1e-6, 1 - 1e-6)
    odds, ones = np.log(y_prob / (1 - y_prob)), np.ones(len(y_prob))
    if min(len(set(jackknife.person[side])) for side in (y_true, ~y_true)) < FEWEST_FOR_A_LINE:
        return {}
    coefficients = {
        "calibration_slope": _coefficient(np.c_[odds, ones], 0 * odds, y_true, jackknife.person),
        "calibration_intercept": _coefficient(ones[:, None], odds, y_true, jackknife.person),
    }
    return {name: estimate for name, estimate in coefficients.items() if estimate}


def _coefficient(
    inputs: Floats, offset: Floats, y_true: Flags, person: NDArray[np.int64]
) -> Estimate | None:
    """The first of a logistic regression, with a sandwich interval by person. None if infinite."""
    point = np.zeros(inputs.shape[1])
    for _ in range(100):
        chance = np.exp(-np.logaddexp(0, -(inputs @ point + offset)))
        curvature = (inputs.T * chance * (1 - chance)) @ inputs
        if np.linalg.eigvalsh(curvature)[0] < 1e-6:
            return None
        step = np.linalg.solve(curvature, inputs.T @ (y_true - chance))
        point += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < 1e-8:
            break
    inverse = np.linalg.inv(curvature)
    pulls = np.bincount(person, (inputs @ inverse[0]) * (y_true - chance))
    variance = (pulls**2).sum() * len(pulls) / max(len(pulls) - len(point), 1)
    reach = critical_t(0.95, max(len(pulls) - 1, 1)) * np.sqrt(variance)
    return Estimate(*(float(point[0] + side * reach) for side in (0, -1, 1)))


def measure_calibration_error(y_true: Flags, y_prob: Floats) -> Estimate:
    """Noise inflates the error, so its interval holds the true errors that could give this one."""
    stated, observed, weights = reliability(y_true, y_prob)
    error, errors = float(np.abs(stated - observed) @ weights), np.linspace(0, 1, 61) ** 2
    # The larger the true error, the nearer each bin's true share lies to its observed one.
    shares = stated + (observed - stated) * (errors[:, None] / (error + 1e-9)).clip(0, 1)
    sizes = weights * len(y_prob)
    noise = np.sqrt((shares * (1 - shares) + 0.25 / (sizes + 1)) / sizes)
    gaps = errors[:, None] * noise / (noise @ weights)[:, None]
    drawn = np.random.default_rng(0).normal(size=(1000, 1, len(weights)))
    least, most = np.quantile(np.abs(gaps + noise * drawn) @ weights, [0.025, 0.975], axis=0)
    low, high = (np.interp(error, np.maximum.accumulate(end), errors) for end in (most, least))
    return Estimate(error, float(low), max(float(high), error))


def predictive_values(y_true: Flags, y_pred: Flags, jackknife: Jackknife) -> dict[str, Estimate]:
    """At the prevalence of these cases."""
    groups = {"ppv": y_pred, "npv": ~y_pred}
    return {
        name: jackknife.share(y_true == y_pred, among).estimate()
        for name, among in groups.items()
        if among.any()
    }


def at_prevalence(
    sensitivity: Estimate, specificity: Estimate, prevalence: float
) -> dict[str, Estimate]:
    """PPV and NPV by Bayes' rule. An answer that is never given has none."""
    missed, false_alarms = (
        Estimate(1 - rate.value, 1 - rate.high, 1 - rate.low) for rate in (sensitivity, specificity)
    )
    answers = {
        "ppv": (sensitivity, false_alarms, prevalence),
        "npv": (specificity, missed, 1 - prevalence),
    }
    values = {}
    for name, (right, wrong, prior) in answers.items():
        if (given := right.value * prior + wrong.value * (1 - prior)) > 0:
            least_odds = _least_ratio(right, wrong) * prior / (1 - prior)
            least_against = _least_ratio(wrong, right) * (1 - prior) / prior
            low, high = least_odds / (1 + least_odds), 1 / (1 + least_against)
            values[name] = Estimate(right.value * prior / given, low, high)
    return values


def _least_ratio(above: Estimate, below: Estimate) -> float:
    """The lower limit of a ratio of two shares, from their own limits: the MOVER method."""
    if above.low <= 0:
        return 0.0
    product = above.value * below.value
    top = above.low * (2 * above.value - above.low)
    bottom = below.high * (2 * below.value - below.high)
    return float(top / (product + np.sqrt(max(product**2 - top * bottom, 0))))


def net_benefit(y_true: Flags, y_prob: Floats, thresholds: Floats) -> Floats:
    """Vickers and Elkin's: true alarms per case, less false ones at the threshold's odds."""
    acted = y_prob >= thresholds[:, None]
    true, false = (acted & y_true).mean(axis=1), (acted & ~y_true).mean(axis=1)
    return np.asarray(true - false * thresholds / (1 - thresholds))
