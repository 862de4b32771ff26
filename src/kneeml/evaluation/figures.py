"""All the figures that a report states of one of a model's targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kneeml.core.counts import count_of
from kneeml.evaluation import probabilities
from kneeml.evaluation.calibration import claims, error_by_chance
from kneeml.evaluation.intervals import Estimate
from kneeml.evaluation.metrics import (
    OF_ALL_CLASSES,
    OF_THE_POSITIVE,
    linear_kappa,
    mean_difference,
    positive_name,
)
from kneeml.evaluation.predictions import Predictions
from kneeml.evaluation.subgroups import subgroups
from kneeml.runtime.settings import CalibratedTarget

PREVALENCES = (0.05, 0.2, 0.5)
OF_AGREEMENT = ("kappa", "linear_kappa", "accuracy", "within_one", "bias")
FEWEST_IN_A_GROUP = 10
"""Below so many cases, a subgroup gets no figure over all classes."""
Estimates = dict[str, Estimate]
Breakdown = dict[str, tuple[int, Estimates]]
"""By group, its number of cases and its figures."""


@dataclass(frozen=True)
class Figures:
    target: CalibratedTarget
    predictions: Predictions
    prefix: str
    """Of its columns, keys and files. It is blank for the main target."""

    @property
    def positive(self) -> str:
        return positive_name(self.target.classes)

    @property
    def prevalence(self) -> float:
        return float(self.predictions.binary.y_true.mean())

    @cached_property
    def headline(self) -> Estimates:
        """Over all classes. Five KL grades add the two yes-or-no AUCs that papers report."""
        predictions, estimates = self.predictions, self.predictions.estimates
        if self.target.is_kl_scale:
            early = predictions.subset(np.isin(predictions.y_true, [0, 2]))
            for key, among in {"auc_kl0_kl2": early, "auc_kl2_or_worse": predictions}.items():
                if among.binary.has_two_classes:
                    estimates[key] = among.binary.auc.estimate()
        return estimates

    @cached_property
    def estimates(self) -> Estimates:
        predictions, binary = self.predictions, self.predictions.binary
        y_true, jackknife = binary.y_true == 1, binary.jackknife
        claimed = claims(predictions.y_true, predictions.y_prob)
        return {
            **self.headline,
            **(closeness(predictions) if predictions.classes[2:] else {}),
            **predictions.binary_estimates,
            **probabilities.predictive_values(y_true, binary.y_pred == 1, jackknife),
            "brier": probabilities.brier_score(y_true, binary.y_score, jackknife),
            **probabilities.calibration_line(y_true, binary.y_score, jackknife),
            "calibration_error": probabilities.measure_calibration_error(*claimed),
        }

    def calibration_error_by_chance(self) -> float:
        return error_by_chance(claims(self.predictions.y_true, self.predictions.y_prob)[1], 0.5)

    def by_endpoint(self) -> dict[str, Estimates]:
        """The estimates, in groups that each keep to one endpoint. All classes come first."""
        classes, estimates = self.predictions.classes, self.estimates
        endpoints = {
            f"{classes[0]} to {classes[-1]}": [*OF_AGREEMENT, *OF_ALL_CLASSES, "calibration_error"],
            self.positive: list(OF_THE_POSITIVE),
            "KL-2 against KL-0": ["auc_kl0_kl2"],
        }
        if len(classes) == 2:
            endpoints = {self.positive: [key for key in estimates if key != "auc_positive"]}
        return {
            endpoint: group
            for endpoint, keys in endpoints.items()
            if (group := {key: estimates[key] for key in keys if key in estimates})
        }

    def in_counts(self, unit: str) -> str:
        binary = self.predictions.binary
        others, positives = (binary.y_pred[binary.y_true == side] == side for side in (0, 1))
        return (
            f"Of {count_of(len(positives), unit)} labelled {self.positive} it found "
            f"{positives.sum()}, and of the {count_of(len(others), 'others')} it rightly cleared "
            f"{others.sum()}."
        )

    def by_prevalence(self) -> dict[float, Estimates]:
        """PPV and NPV in other clinics."""
        if not self.predictions.binary.has_two_classes:
            return {}
        rates = self.estimates["sensitivity"], self.estimates["specificity"]
        return {share: probabilities.at_prevalence(*rates, share) for share in PREVALENCES}

    def by_grade(self) -> dict[str, tuple[int, Estimate, Estimate]]:
        """Each grade's cases, their share in the right class, and its class's specificity."""
        predictions, rows = self.predictions, {}
        if self.target.name != "grade" or "label_grade" not in predictions.cases:
            return {}
        y_true, y_pred, share = predictions.y_true, predictions.y_pred, predictions.jackknife.share
        grades = predictions.cases["label_grade"].to_numpy()
        for grade in sorted(set(grades)):
            number = y_true[(members := grades == grade)][0]
            right = share(y_pred == number, members).estimate()
            specificity = share(y_pred != number, y_true != number).estimate()
            rows[f"KL-{grade}"] = int(members.sum()), right, specificity
        return rows

    def by_subgroup(self, columns: Sequence[str]) -> Breakdown:
        groups = subgroups(self.predictions, columns)
        return break_down({group.name: group.predictions for group in groups})


def closeness(predictions: Predictions) -> Estimates:
    """How near the calls are to the labels, and to which side they lie."""
    y_true, y_pred, jackknife = predictions.y_true, predictions.y_pred, predictions.jackknife
    estimates = {
        "within_one": jackknife.share(abs(y_pred - y_true) <= 1).estimate(),
        "bias": mean_difference(y_pred, y_true, len(predictions.classes), jackknife),
    }
    if predictions.has_two_classes:
        estimates["linear_kappa"] = linear_kappa(y_true, y_pred, jackknife).estimate()
    return estimates


def break_down(groups: Mapping[str, Predictions]) -> Breakdown:
    rows = {}
    for name, group in groups.items():
        estimates = group.binary_estimates
        if group.classes[2:] and len(group) >= FEWEST_IN_A_GROUP:
            estimates |= closeness(group) | (group.estimates if group.has_two_classes else {})
        rows[name] = len(group), estimates
    return rows
