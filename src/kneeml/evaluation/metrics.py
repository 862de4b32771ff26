"""Metrics. Scores are the positive class's for two classes, and a column per class for more."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kneeml.evaluation.intervals import Estimate, Floats, Jackknife, Statistic, ratio

TITLES = {"auc": "AUC", "accuracy": "Accuracy", "f1": "F1", "kappa": "Quadratic kappa"}
TITLES |= {"sensitivity": "Sensitivity", "specificity": "Specificity"}
TITLES |= {"auc_kl0_kl2": "AUC, KL-0 against KL-2", "auc_kl2_or_worse": "AUC, KL-2 or worse"}


def first_positive(classes: Iterable[str]) -> int:
    """The class from which a case counts as positive: KL-2 if there is one, or else the second."""
    names = list(classes)
    definite = [n for n, name in enumerate(names) if n and name.startswith("KL-2")]
    return definite[0] if definite else 2 if len(names) == 5 else 1


def positive_name(classes: Iterable[str]) -> str:
    """The yes-or-no endpoint, such as `KL-2 or worse`."""
    names = list(classes)
    first, *worse = names[first_positive(names) :]
    return f"{first} or worse" if worse else first


def titles(classes: Iterable[str]) -> dict[str, str]:
    """Each figure's title for a model of these classes. Each names its endpoint.

    Figures of the yes-or-no endpoint, such as sensitivity, must be cut at `first_positive`.
    """
    names = list(classes)
    positive, scale = positive_name(names), f"{names[0]} to {names[-1]}"
    yes_or_no = {
        "sensitivity": "Sensitivity",
        "specificity": "Specificity",
        "ppv": "PPV",
        "npv": "NPV",
        "brier": "Brier score",
        "calibration_slope": "Calibration slope",
        "calibration_intercept": "Calibration intercept",
        "auc_positive": "AUC",
    }
    named = {key: f"{title} for {positive}" for key, title in yes_or_no.items()} | {
        "auc": f"Mean AUC over {scale}",
        "accuracy": f"Accuracy over {scale}",
        "f1": f"Mean F1 over {scale}",
        "kappa": f"Quadratic kappa over {scale}",
        "calibration_error": "Calibration error for the likeliest class",
        "auc_kl0_kl2": "AUC for KL-2 against KL-0",
        "auc_kl2_or_worse": "AUC for KL-2 or worse",
    }
    if len(names) > 2:
        return named
    return named | {
        "auc": f"AUC for {positive} against {names[0]}",
        "auc_positive": f"AUC for {positive} against {names[0]}",
        "accuracy": f"Accuracy for {positive} against {names[0]}",
        "f1": f"F1 for {positive}",
        "calibration_error": f"Calibration error for {positive}",
    }


def auc(truth: ArrayLike, scores: ArrayLike, weights: NDArray[Any]) -> Floats:
    """The area under the ROC curve for each row of weights; NaN where a class has none.

    For more than two classes, it is the mean, over those present, of one against the rest.
    """
    truth, scores = np.asarray(truth), np.array(np.asarray(scores).tolist())
    if scores.ndim == 2:
        each = [auc(truth == number, scores[:, number], weights) for number in np.unique(truth)]
        return np.asarray(np.mean(each, axis=0))
    order = np.argsort(scores, kind="stable")
    _, ties = np.unique(scores[order], return_index=True)
    positive = truth.astype(bool)[order]
    positives, negatives = (
        np.add.reduceat(weights[:, order] * member, ties, axis=1).astype(float)
        for member in (positive, ~positive)
    )
    pairs_won = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    return ratio(pairs_won, positives.sum(axis=1) * negatives.sum(axis=1))


def auc_statistic(truth: ArrayLike, scores: ArrayLike, knife: Jackknife) -> Statistic:
    sizes = np.unique(np.asarray(truth), return_counts=True)[1]
    # What Hanley and McNeil's variance is worth near an AUC of 1, for each class against the rest.
    each = (4 * sizes * (1 - sizes / sizes.sum())).clip(1)
    worth = (len(sizes) - 1 or 1) / (1 / each).mean()
    return knife.statistic(auc(truth, scores, knife.weights), True, worth)


def figures(
    truth: ArrayLike, scores: Floats, called: ArrayLike, knife: Jackknife
) -> dict[str, Statistic]:
    """With more than two classes, F1 is their mean."""
    count = 2 if scores.ndim == 1 else scores.shape[1]
    truth, called = np.asarray(truth, dtype=int), np.asarray(called, dtype=int)
    is_right, cell = truth == called, truth * count + called
    confusion = (knife.weights @ np.eye(count**2)[cell]).reshape(-1, count, count)
    hits, true, said = confusion.diagonal(0, 1, 2), confusion.sum(axis=2), confusion.sum(axis=1)
    f1 = ratio(2 * hits, true + said)
    found = {"auc": auc_statistic(truth, scores, knife), "accuracy": knife.share(is_right)}
    if count == 2:
        return found | {
            "f1": knife.statistic(f1[:, 1], (truth | called) == 1, (true + said)[0, 1]),
            "sensitivity": knife.share(is_right, truth == 1),
            "specificity": knife.share(is_right, truth == 0),
        }
    cost = np.subtract.outer(np.arange(count), np.arange(count)) ** 2
    by_chance = ratio(np.einsum("ri,ij,rj->r", true, cost, said), true.sum(axis=1))
    kappa = 1 - ratio((confusion * cost).sum(axis=(1, 2)), by_chance)
    return found | {
        "f1": knife.statistic(np.nan_to_num(f1[:, true[0] > 0]).mean(axis=1), True, len(truth)),
        "kappa": replace(knife.statistic(kappa, True, by_chance[0]), lowest=-1),
    }


def every_class(scores: ArrayLike) -> Floats:
    """A column per class, for two classes too."""
    found = np.array(np.asarray(scores).tolist(), dtype=float)
    return found if found.ndim == 2 else np.c_[1 - found, found]


def scores_from(each: Floats) -> Floats:
    """The reverse of `every_class`."""
    return each[:, 1] if each.shape[1] == 2 else each


def measure(
    truth: ArrayLike, scores: Floats, called: ArrayLike, people: ArrayLike
) -> dict[str, Estimate]:
    found = figures(truth, scores, called, Jackknife(people))
    return {name: statistic.estimate() for name, statistic in found.items()}


def measure_auc(truth: ArrayLike, scores: ArrayLike, people: ArrayLike) -> Estimate:
    return auc_statistic(truth, scores, Jackknife(people)).estimate()


def grade_contrasts(
    truth: NDArray[np.int64], each: Floats, people: ArrayLike
) -> dict[str, Estimate]:
    """Of five KL grades, the two yes-or-no questions that papers report."""
    definite, found = each[:, 2:].sum(axis=1), {}
    questions = {"auc_kl0_kl2": np.isin(truth, [0, 2]), "auc_kl2_or_worse": truth >= 0}
    for name, kept in questions.items():
        if len(set(truth[kept] >= 2)) == 2:
            found[name] = measure_auc(truth[kept] >= 2, definite[kept], np.asarray(people)[kept])
    return found


def auc_difference(
    truth: ArrayLike, first: ArrayLike, second: ArrayLike, people: ArrayLike, confidence: float
) -> Estimate:
    """The first scores' AUC minus the second's."""
    knife = Jackknife(people)
    return auc_statistic(truth, first, knife).minus(auc_statistic(truth, second, knife), confidence)
