"""The yes-or-no question that a clinician asks of a model, and the figures that answer it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kneeml.evaluation.intervals import Estimate, Floats, Jackknife, Statistic
from kneeml.evaluation.metrics import auc_statistic
from kneeml.evaluation.probabilities import (
    Flags,
    at_prevalence,
    brier_score,
    calibration_line,
    predictive_values,
)

PREVALENCES = (0.05, 0.2, 0.5)


@dataclass(frozen=True)
class Question:
    positive: str
    """Such as `KL-2 or worse`."""
    happened: Flags
    called: Flags
    said: Floats
    people: NDArray[np.str_]

    def among(self, kept: Flags) -> "Question":
        return Question(
            self.positive,
            self.happened[kept],
            self.called[kept],
            self.said[kept],
            self.people[kept],
        )

    @property
    def has_both_sides(self) -> bool:
        return bool(self.happened.any() and not self.happened.all())

    def statistics(self) -> dict[str, Statistic]:
        """Its AUC, sensitivity and specificity, where there are cases for them."""
        groups = {"sensitivity": self.happened, "specificity": ~self.happened}
        statistics = {}
        if min(among.sum() for among in groups.values()) > 1:
            statistics["auc_positive"] = auc_statistic(self.happened, self.said, self._knife)
        is_right = self.happened == self.called
        return statistics | {
            name: self._knife.share(is_right, among)
            for name, among in groups.items()
            if among.any()
        }

    @cached_property
    def headline(self) -> dict[str, Estimate]:
        return {name: statistic.estimate() for name, statistic in self.statistics().items()}

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return {
            **self.headline,
            **predictive_values(self.happened, self.called, self._knife),
            "brier": brier_score(self.happened, self.said, self._knife),
            **calibration_line(self.happened, self.said, self._knife),
        }

    def elsewhere(self) -> dict[float, dict[str, Estimate]]:
        """PPV and NPV at other prevalences."""
        if not self.has_both_sides:
            return {}
        sensitivity, specificity = self.headline["sensitivity"], self.headline["specificity"]
        return {share: at_prevalence(sensitivity, specificity, share) for share in PREVALENCES}

    def in_counts(self, unit: str) -> str:
        found, cleared = self.happened & self.called, ~self.happened & ~self.called
        return (
            f"Of {self.happened.sum()} {unit} labelled {self.positive} it found {found.sum()}, and "
            f"of the {(~self.happened).sum()} others it rightly cleared {cleared.sum()}."
        )

    @cached_property
    def _knife(self) -> Jackknife:
        return Jackknife(self.people)
