"""Finding the calls that may be `confident`, on knees that the model did not learn from."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kneeml.evaluation.intervals import Floats, Jackknife
from kneeml.runtime.confidence import ACCURACY, Confidence, Textures

THRESHOLDS = (0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5)
RISK = 0.05
"""The chance, over the whole search, of taking a threshold whose accuracy is too low."""
MOST_RISK_EACH = 0.025
"""So that the 95% interval of a report agrees."""
LEAST_CALLS, FOLDS = 30, 5
ACCEPTED = 0.95
"""The share of such knees that the check of an input lets through."""
SHRINKAGE = 0.002
"""Keeps the covariance invertible, however few the knees."""


def fit_confidence(
    probabilities: Floats,
    called: NDArray[np.int64],
    truth: NDArray[np.int64],
    people: NDArray[np.str_],
    textures: Floats,
) -> Confidence | None:
    """None if it is not shown. The labels must be blind, and the probabilities held out."""
    if not is_enough(people):
        return None
    known, is_like = fit_textures(textures, people)
    stated = probabilities[np.arange(len(truth)), called][is_like]
    is_right = (called == truth)[is_like]
    if (threshold := lowest_threshold(stated, is_right, people[is_like])) is None:
        return None
    covered = is_right[stated >= threshold]
    return Confidence(threshold, int(covered.sum()), len(covered), len(truth), known)


def is_enough(people: NDArray[np.str_]) -> bool:
    """Whether to try at all, given each case's person."""
    return len(people) >= LEAST_CALLS and len(set(people)) >= FOLDS


def lowest_threshold(
    stated: Floats, is_right: NDArray[np.bool_], people: NDArray[np.str_]
) -> float | None:
    """The lowest from which the calls' accuracy has a lower bound of `ACCURACY` or more.

    This is Wiens's fallback procedure (2003). The thresholds at which the model itself claims
    that accuracy share the risk, and one that passes hands its share to the next. Nothing in that
    plan depends on the labels.
    """
    # Of those that cover the same calls, nothing speaks for any but the highest.
    by_count = {int((stated >= threshold).sum()): threshold for threshold in reversed(THRESHOLDS)}
    tested = [by_count[count] for count in sorted(by_count) if count >= LEAST_CALLS]
    claimed = [threshold for threshold in tested if stated[stated >= threshold].mean() >= ACCURACY]
    lowest, risk, jackknife = None, 0.0, Jackknife(people)
    for threshold in tested:
        risk += RISK / len(claimed) if threshold in claimed else 0
        if not risk:
            break
        accuracy = jackknife.share(is_right, stated >= threshold)
        if accuracy.estimate(1 - 2 * min(risk, MOST_RISK_EACH)).low >= ACCURACY:
            lowest = threshold
        else:
            risk = 0
    return lowest


def fit_textures(textures: Floats, people: NDArray[np.str_]) -> tuple[Textures, NDArray[np.bool_]]:
    """Also whether each knee is like the others.

    A knee lies closer to a fit that it took part in, so held-out distances set the limit.
    """
    fold, distances = person_folds(people), np.empty(len(textures))
    for held in (fold == number for number in range(FOLDS)):
        distances[held] = _gaussian(textures[~held]).distance(textures[held])
    limit = float(np.quantile(distances, ACCEPTED))
    return replace(_gaussian(textures), limit=limit), distances <= limit


def person_folds(people: NDArray[np.str_]) -> NDArray[np.int64]:
    return np.unique(people, return_inverse=True)[1] % FOLDS


def _gaussian(textures: Floats) -> Textures:
    variances = textures.var(axis=0).clip(1e-6)
    covariance = np.cov(textures.T) + SHRINKAGE * np.diag(variances)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance))
    return Textures(textures.mean(axis=0).round(5).tolist(), whitening.round(4).tolist())
