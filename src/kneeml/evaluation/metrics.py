"""Metrics. Scores are the positive class's for two classes, and a column per class for more."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kneeml.evaluation.intervals import Estimate, Floats, Jackknife, Statistic, ratio

OF_THE_POSITIVE = {
    "auc_positive": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}
"""The figures of the yes-or-no endpoint, which is cut at `first_positive`."""
OF_ALL_CLASSES = {
    "auc": "Mean AUC",
    "accuracy": "Accuracy",
    "f1": "Mean F1",
    "kappa": "Quadratic kappa",
    "linear_kappa": "Linear kappa",
    "within_one": "Share within one class",
    "bias": "Signed bias",
}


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
    """Each figure's title for a model of these classes. Each names its endpoint."""
    lowest, *_, highest = names = list(classes)
    positive = positive_name(names)
    named = {key: f"{title} for {positive}" for key, title in OF_THE_POSITIVE.items()}
    named |= {key: f"{title} over {lowest} to {highest}" for key, title in OF_ALL_CLASSES.items()}
    if len(names) > 2:
        return named | {
            "calibration_error": "Calibration error for the likeliest class",
            "auc_kl0_kl2": "AUC for KL-2 against KL-0",
            "auc_kl2_or_worse": "AUC for KL-2 or worse",
        }
    return named | {
        "auc": f"AUC for {positive} against {lowest}",
        "auc_positive": f"AUC for {positive} against {lowest}",
        "accuracy": f"Accuracy for {positive} against {lowest}",
        "f1": f"F1 for {positive}",
        "calibration_error": f"Calibration error for {positive}",
    }


def in_sentence(title: str) -> str:
    """Without its capital, unless that begins an abbreviation or a name."""
    is_name = title.startswith(("AUC", "PPV", "NPV", "F1", "Brier"))
    return title if is_name else title[0].lower() + title[1:]


def auc(y_true: ArrayLike, y_score: ArrayLike, weights: NDArray[Any]) -> Floats:
    """The area under the ROC curve for each row of weights; NaN where a class has none.

    For more than two classes, it is the mean, over those present, of one against the rest.
    """
    y_true, y_score = np.asarray(y_true), np.array(np.asarray(y_score).tolist())
    if y_score.ndim == 2:
        each = [auc(y_true == number, y_score[:, number], weights) for number in np.unique(y_true)]
        return np.asarray(np.mean(each, axis=0))
    order = np.argsort(y_score, kind="stable")
    _, ties = np.unique(y_score[order], return_index=True)
    positive = y_true.astype(bool)[order]
    positives, negatives = (
        np.add.reduceat(weights[:, order] * member, ties, axis=1).astype(float)
        for member in (positive, ~positive)
    )
    pairs_won = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    return ratio(pairs_won, positives.sum(axis=1) * negatives.sum(axis=1))


def roc_curve(y_true: ArrayLike, y_score: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """The false and the true positive rate at each threshold, from infinity down every score."""
    negated, ranks = np.unique(-np.asarray(y_score, dtype=float), return_inverse=True)
    is_positive = np.asarray(y_true, dtype=bool)
    false, true = (np.bincount(ranks + 1, among).cumsum() for among in (~is_positive, is_positive))
    return false / false[-1], true / true[-1], np.append(np.inf, -negated)


def auc_statistic(y_true: ArrayLike, y_score: ArrayLike, jackknife: Jackknife) -> Statistic:
    sizes = np.unique(np.asarray(y_true), return_counts=True)[1]
    # What Hanley and McNeil's variance is worth near an AUC of 1, for each class against the rest.
    each = (4 * sizes * (1 - sizes / sizes.sum())).clip(1)
    worth = (len(sizes) - 1 or 1) / (1 / each).mean()
    return jackknife.statistic(auc(y_true, y_score, jackknife.weights), True, worth)


def quadratic_kappa(confusion: NDArray[Any]) -> Floats:
    """Of each table of counts in the last two axes. NaN where chance gives no disagreement."""
    return 1 - ratio(_disagreement(confusion), _disagreement(_by_chance(confusion)))


def kappa(y_true: NDArray[np.int64], y_pred: NDArray[np.int64], weights: NDArray[Any]) -> Floats:
    """Quadratic kappa for each row of weights."""
    return quadratic_kappa(_confusions(y_true, y_pred, max(*y_true, *y_pred) + 1, weights))


def _confusions(
    y_true: NDArray[np.int64], y_pred: NDArray[np.int64], count: int, weights: NDArray[Any]
) -> Floats:
    cells: Floats = weights @ np.eye(count**2)[y_true * count + y_pred]
    return cells.reshape(-1, count, count)


def _by_chance(confusion: NDArray[Any]) -> Floats:
    rows, columns = confusion.sum(axis=-1, keepdims=True), confusion.sum(axis=-2, keepdims=True)
    return np.asarray(rows * columns / rows.sum(axis=-2, keepdims=True).clip(1))


def _disagreement(confusion: NDArray[Any], power: int = 2) -> Floats:
    classes = np.arange(confusion.shape[-1])
    weights = np.abs(np.subtract.outer(classes, classes)) ** power
    return np.asarray((confusion * weights).sum(axis=(-2, -1)))


def linear_kappa(
    y_true: NDArray[np.int64], y_pred: NDArray[np.int64], jackknife: Jackknife
) -> Statistic:
    confusion = _confusions(y_true, y_pred, max(*y_true, *y_pred) + 1, jackknife.weights)
    seen, by_chance = (_disagreement(table, 1) for table in (confusion, _by_chance(confusion)))
    agreement = jackknife.statistic(1 - ratio(seen, by_chance), True, float(by_chance[0]))
    return replace(agreement, lowest=-1)


def mean_difference(
    first: NDArray[np.int64], second: NDArray[np.int64], count: int, jackknife: Jackknife
) -> Estimate:
    """In classes, of which there are `count`. Of calls and labels, it is the signed bias."""
    means = (jackknife.weights @ y / jackknife.weights.sum(axis=1).clip(1) for y in (first, second))
    # `minus` keeps its interval within the span of the figure, which ends at 1.
    a, b = (replace(jackknife.statistic(mean, True), lowest=2 - count) for mean in means)
    return a.minus(b)


def figures(
    y_true: ArrayLike, y_score: Floats, y_pred: ArrayLike, jackknife: Jackknife
) -> dict[str, Statistic]:
    """With more than two classes, F1 is their mean."""
    count = 2 if y_score.ndim == 1 else y_score.shape[1]
    y_true, y_pred = np.asarray(y_true, dtype=int), np.asarray(y_pred, dtype=int)
    is_right, confusion = y_true == y_pred, _confusions(y_true, y_pred, count, jackknife.weights)
    actual, predicted = confusion.sum(axis=2), confusion.sum(axis=1)
    f1 = ratio(2 * confusion.diagonal(0, 1, 2), actual + predicted)
    statistics = {
        "auc": auc_statistic(y_true, y_score, jackknife),
        "accuracy": jackknife.share(is_right),
    }
    if count == 2:
        return statistics | {
            "f1": jackknife.statistic(f1[:, 1], (y_true | y_pred) == 1, (actual + predicted)[0, 1]),
            "sensitivity": jackknife.share(is_right, y_true == 1),
            "specificity": jackknife.share(is_right, y_true == 0),
        }
    mean_f1 = np.nan_to_num(f1[:, actual[0] > 0]).mean(axis=1)
    worth = float(_disagreement(_by_chance(confusion[0])))
    agreement = jackknife.statistic(quadratic_kappa(confusion), True, worth)
    return statistics | {
        "f1": jackknife.statistic(mean_f1, True, len(y_true)),
        "kappa": replace(agreement, lowest=-1),
    }


def every_class(y_score: ArrayLike) -> Floats:
    """A column per class, for two classes too."""
    y_prob = np.array(np.asarray(y_score).tolist(), dtype=float)
    return y_prob if y_prob.ndim == 2 else np.c_[1 - y_prob, y_prob]
