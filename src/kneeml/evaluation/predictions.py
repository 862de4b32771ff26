"""The one table behind every figure and comparison: labelled cases, and a model's answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from kneeml.evaluation import metrics
from kneeml.evaluation.intervals import Estimate, Floats, Jackknife, Statistic
from kneeml.runtime.calibration import Calibration


@dataclass(frozen=True, eq=False)
class Predictions:
    cases: pd.DataFrame
    """A row for each, with the number of its class as `truth`, and its `person`."""
    classes: list[str]
    y_prob: Floats
    """A column for each class."""
    y_pred: NDArray[np.int64]

    @staticmethod
    def decided(
        cases: pd.DataFrame, classes: list[str], y_prob: Floats, calibration: Calibration
    ) -> "Predictions":
        return Predictions(cases, classes, y_prob, calibration.decide(y_prob))

    def __len__(self) -> int:
        return len(self.cases)

    def subset(self, mask: ArrayLike) -> "Predictions":
        kept = np.asarray(mask, bool)
        return Predictions(self.cases[kept], self.classes, self.y_prob[kept], self.y_pred[kept])

    def paired_with(self, other: "Predictions") -> "Predictions":
        """On the other's cases, which are some of these."""
        return self.subset(self.cases.index.isin(other.cases.index))

    @property
    def titles(self) -> dict[str, str]:
        return metrics.titles(self.classes)

    @property
    def y_true(self) -> NDArray[np.int64]:
        return self.cases["truth"].to_numpy(int)

    @property
    def y_score(self) -> Floats:
        """The positive class's probability, or a column per class for more than two."""
        return self.y_prob if self.classes[2:] else self.y_prob[:, 1]

    @property
    def people(self) -> NDArray[Any]:
        return self.cases["person"].to_numpy()

    @property
    def confidence(self) -> Floats:
        """The probability of the class that is called."""
        return self.y_prob[np.arange(len(self)), self.y_pred]

    @property
    def confusion(self) -> NDArray[np.int64]:
        """Counts, with a row for each true class and a column for each called one."""
        counts = np.zeros((len(self.classes),) * 2, np.int64)
        np.add.at(counts, (self.y_true, self.y_pred), 1)
        return counts

    @property
    def has_two_classes(self) -> bool:
        """Without them, there is no AUC."""
        return len(set(self.y_true)) > 1

    @property
    def jackknife(self) -> Jackknife:
        """It is large and quick to make, so it is not kept."""
        return Jackknife(self.people)

    @cached_property
    def binary(self) -> "Predictions":
        """As answers to the yes-or-no question, such as whether a knee is KL-2 or worse."""
        cut = metrics.first_positive(self.classes)
        return Predictions(
            self.cases.assign(truth=(self.y_true >= cut).astype(int)),
            [f"below {self.classes[cut]}", metrics.positive_name(self.classes)],
            metrics.every_class(self.y_prob[:, cut:].sum(axis=1)),
            (self.y_pred >= cut).astype(int),
        )

    @cached_property
    def auc(self) -> Statistic:
        return metrics.auc_statistic(self.y_true, self.y_score, self.jackknife)

    @cached_property
    def statistics(self) -> dict[str, Statistic]:
        """Over all its classes."""
        return metrics.figures(self.y_true, self.y_score, self.y_pred, self.jackknife)

    @cached_property
    def binary_statistics(self) -> dict[str, Statistic]:
        """The yes-or-no AUC, sensitivity and specificity, where there are cases for them."""
        binary, is_positive = self.binary, self.binary.y_true == 1
        groups = {"sensitivity": is_positive, "specificity": ~is_positive}
        has_auc = min(among.sum() for among in groups.values()) > 1
        return ({"auc_positive": binary.auc} if has_auc else {}) | {
            name: binary.jackknife.share(binary.y_true == binary.y_pred, among)
            for name, among in groups.items()
            if among.any()
        }

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {key: statistic.estimate() for key, statistic in self.statistics.items()}

    @property
    def binary_estimates(self) -> dict[str, Estimate]:
        return {key: statistic.estimate() for key, statistic in self.binary_statistics.items()}

    def compare(self, other: "Predictions") -> list[dict[str, tuple[Estimate, Estimate, Estimate]]]:
        """For each endpoint: this model's figures, the other's, and the paired differences."""
        assert self.cases.index.equals(other.cases.index), "Only the same cases can be paired."
        endpoints = [(self.statistics, other.statistics)]
        if self.classes[2:]:
            endpoints.insert(0, (self.binary_statistics, other.binary_statistics))
        return [
            {key: (a[key].estimate(), b[key].estimate(), a[key].minus(b[key])) for key in a}
            for a, b in endpoints
        ]
