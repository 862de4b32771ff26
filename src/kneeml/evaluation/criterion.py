"""The figure by which epochs, trials and champions are chosen."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from kneeml.evaluation import metrics
from kneeml.evaluation.intervals import Floats, Statistic
from kneeml.evaluation.predictions import Predictions

SITE_CASES, SITE_MINORITY = 30, 10
"""What a site needs in order to count: cases, and cases outside its largest class."""
WORST_SITE = "worst_site_"


@dataclass(frozen=True, eq=False)
class Criterion:
    figure: str
    """`kappa` or `auc`."""
    groups: NDArray[np.bool_]
    """A row that marks the cases of each site that counts, or one row that marks them all."""

    @property
    def name(self) -> str:
        """As records state it, such as `worst_site_kappa`."""
        return WORST_SITE * (len(self.groups) > 1) + self.figure

    def statistic(self, predictions: Predictions) -> Statistic:
        """The worst site is found anew in each of the jackknife's samples."""
        jackknife, y_true, y_pred = predictions.jackknife, predictions.y_true, predictions.y_pred
        each = np.array(
            [
                metrics.kappa(y_true, y_pred, jackknife.weights * group)
                if self.figure == "kappa"
                else metrics.auc(y_true, predictions.y_score, jackknife.weights * group)
                for group in self.groups
            ]
        )
        worst = predictions.subset(self.groups[each[:, 0].argmin()]).statistics[self.figure]
        values: Floats = each.min(axis=0, keepdims=True)
        return Statistic(values, worst.people, worst.worth, worst.lowest)


def choose_criterion(classes: int, y_true: NDArray[np.int64], sites: ArrayLike) -> Criterion:
    """Kappa for ordered grades and else AUC, at the worst site if several have enough cases."""
    groups = []
    for site in np.unique(sites := np.asarray(sites)):
        sizes = np.bincount(y_true[sites == site])
        if sizes.sum() >= SITE_CASES and sizes.sum() - sizes.max() >= SITE_MINORITY:
            groups.append(sites == site)
    return Criterion(
        "kappa" if classes > 2 else "auc",
        np.array(groups) if groups[1:] else np.ones((1, len(y_true)), bool),
    )


def sites_of(cases: pd.DataFrame) -> NDArray[Any]:
    """A number for each case's site. In a cohort, a data set that names none is one site."""
    return pd.factorize(cases.get("extra_site", pd.Series("", cases.index)).str.upper())[0]


def on_scale_of(name: str, auc_difference: float) -> float:
    """From guessing to no error, kappa moves twice as far as an AUC does."""
    return auc_difference * (2 if name.endswith("kappa") else 1)


def criterion_title(name: str, classes: Iterable[str], has_further_targets: bool = False) -> str:
    """For the middle of a sentence. In training, it is a mean over all of a model's targets."""
    figure = name.removeprefix(WORST_SITE)
    title = metrics.titles(classes)[figure].replace("Mean", "mean", 1).replace("Quad", "quad", 1)
    if has_further_targets:
        title = f"mean {'AUC' if figure == 'auc' else 'quadratic kappa'} over the findings"
    return title + " at the worst site" * name.startswith(WORST_SITE)
