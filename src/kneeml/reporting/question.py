"""The yes-or-no question that a clinician asks of a model, and the figures that answer it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kneeml.evaluation.intervals import Estimate, Floats, Jackknife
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

    @cached_property
    def rates(self) -> dict[str, Estimate]:
        groups = {"sensitivity": self.happened, "specificity": ~self.happened}
        return {
            name: self._knife.share(self.happened == self.called, among).estimate()
            for name, among in groups.items()
            if among.any()
        }

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return {
            **self.rates,
            **predictive_values(self.happened, self.called, self._knife),
            "brier": brier_score(self.happened, self.said, self._knife),
            **calibration_line(self.happened, self.said, self._knife),
        }

    def elsewhere(self) -> dict[float, tuple[float, float]]:
        """PPV and NPV at other prevalences."""
        if len(self.rates) < 2:
            return {}
        sensitivity, specificity = (rate.value for rate in self.rates.values())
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
