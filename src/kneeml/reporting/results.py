"""What a report tells of a model's answers on labelled cases, with those that it refused."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneeml.core.target import MRI_TARGETS
from kneeml.data.cohort import knee_ids
from kneeml.data.findings import answers_on, labelled
from kneeml.data.manifest import prefixed
from kneeml.errors import KneemlError
from kneeml.evaluation.calibration import claims, error_by_chance
from kneeml.evaluation.deferral import Deferral, deferrals
from kneeml.evaluation.intervals import Estimate
from kneeml.evaluation.metrics import (
    every_class,
    positive_name,
    titles,
)
from kneeml.evaluation.predictions import Predictions
from kneeml.evaluation.probabilities import (
    at_prevalence,
    brier_score,
    calibration_line,
    measure_calibration_error,
    predictive_values,
)
from kneeml.evaluation.subgroups import subgroups
from kneeml.prediction.scoring import scores_of
from kneeml.reporting.cases import Part

PREVALENCES = (0.05, 0.2, 0.5)
Breakdown = dict[str, tuple[int, dict[str, Estimate]]]
"""By group, its number of cases and its figures."""


class Results:
    def __init__(self, cases: pd.DataFrame, answers: pd.DataFrame, classes: list[str]) -> None:
        self.cases, self.answers, self.classes = cases, answers, classes
        self.scored = scored = answers["status"] == "ok"
        if cases.loc[scored, "truth"].nunique() < 2:
            causes = "; ".join(map(str, answers.loc[~scored, "reason"].value_counts().index))
            raise KneemlError(f"No figures: the model refused every case of a class ({causes}).")
        self.predictions = Predictions(
            cases.assign(side=answers.get("side"))[scored],
            classes,
            every_class(scores_of(answers)[scored]),
            answers.loc[scored, "prediction"].map(classes.index).to_numpy(dtype=int),
        )
        self.refused = int((~scored).sum())
        self.threshold: float | None = answers["threshold"].iloc[0]
        self.model_id = str(answers["model_id"].iloc[0])
        self.phantom = bool(answers["phantom"].iloc[0])
        self.titles, self.positive = titles(classes), positive_name(classes)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Over all classes. Five KL grades add the two yes-or-no AUCs that papers report."""
        predictions, estimates = self.predictions, self.predictions.estimates
        if self.classes == [f"KL-{n}" for n in range(5)] or "expected_grade" in self.answers:
            early = predictions.subset(np.isin(predictions.y_true, [0, 2]))
            for key, among in {"auc_kl0_kl2": early, "auc_kl2_or_worse": predictions}.items():
                if among.binary.has_two_classes:
                    estimates[key] = among.binary.auc.estimate()
        return estimates

    @cached_property
    def binary_estimates(self) -> dict[str, Estimate]:
        """All figures of the yes-or-no endpoint."""
        binary = self.predictions.binary
        y_true, jackknife = binary.y_true == 1, binary.jackknife
        return {
            **self.predictions.binary_estimates,
            **predictive_values(y_true, binary.y_pred == 1, jackknife),
            "brier": brier_score(y_true, binary.y_score, jackknife),
            **calibration_line(y_true, binary.y_score, jackknife),
        }

    def by_prevalence(self) -> dict[float, dict[str, Estimate]]:
        """PPV and NPV in other clinics."""
        if not self.predictions.binary.has_two_classes:
            return {}
        rates = self.binary_estimates["sensitivity"], self.binary_estimates["specificity"]
        return {prevalence: at_prevalence(*rates, prevalence) for prevalence in PREVALENCES}

    def in_counts(self, unit: str) -> str:
        binary = self.predictions.binary
        others, positives = (binary.y_pred[binary.y_true == side] == side for side in (0, 1))
        return (
            f"Of {len(positives)} {unit} labelled {self.positive} it found {positives.sum()}, and "
            f"of the {len(others)} others it rightly cleared {others.sum()}."
        )

    def by_endpoint(self) -> dict[str, dict[str, Estimate]]:
        """All figures, in groups that each keep to one endpoint. The yes-or-no one is first."""
        classes = self.classes
        overall = {k: v for k, v in self.estimates.items() if not k.startswith("auc_")}
        calibration = {"calibration_error": self.calibration_error}
        if len(classes) == 2:
            more = {k: v for k, v in self.binary_estimates.items() if k != "auc_positive"}
            return {f"{classes[1]} against {classes[0]}": overall | more | calibration}
        groups = {
            self.positive: self.binary_estimates,
            f"{classes[0]} to {classes[-1]}": overall | calibration,
        }
        if "auc_kl0_kl2" in self.estimates:
            groups["KL-2 against KL-0"] = {"auc_kl0_kl2": self.estimates["auc_kl0_kl2"]}
        return groups

    @cached_property
    def findings(self) -> dict[str, "Results"]:
        """By further label, where the model answers for it and these cases have both classes."""
        findings = {}
        for label, target in MRI_TARGETS.items():
            if f"{label}_probability" not in self.answers:
                continue
            if (cases := labelled(self.cases[self.scored], label))["truth"].nunique() > 1:
                answers = answers_on(self.answers.loc[cases.index], label)
                findings[label] = Results(cases, answers, target.class_names)
        return findings

    @cached_property
    def calibration_error(self) -> Estimate:
        return measure_calibration_error(*self.claims())

    def calibration_error_by_chance(self) -> float:
        return error_by_chance(self.claims()[1], 0.5)

    def counted(self, unit: str) -> str:
        """A knee that was imaged at several visits is one knee."""
        cases = self.predictions.cases
        if (knees := knee_ids(cases).nunique()) < len(cases):
            return f"{len(cases)} images of {knees} {unit}"
        return f"{len(cases)} {unit}"

    def summary(self, unit: str, origin: str) -> str:
        keys = [key for key in ("auc", "kappa", "accuracy") if key in self.estimates]
        figures = "; ".join(f"{self.titles[key]} {self.estimates[key]}" for key in keys)
        return f"{origin:.60}, {self.counted(unit)} and {self.refused} refused: {figures}"

    def lost_classes(self) -> list[str]:
        """Those of which the model refused every case."""
        lost = set(self.cases["truth"]) - set(self.predictions.y_true)
        return [self.classes[number] for number in sorted(lost)]

    def part(self) -> Part:
        return Part(self.cases, self.answers["reason"].where(~self.scored, ""))

    def by_grade(self) -> dict[str, tuple[int, Estimate, Estimate | None]]:
        """Each grade's cases, their share in the right class, and its class's specificity."""
        if "label_grade" not in self.cases:
            return {}
        predictions, rows = self.predictions, {}
        y_true, y_pred, share = predictions.y_true, predictions.y_pred, predictions.jackknife.share
        grades = predictions.cases["label_grade"].to_numpy()
        for grade in sorted(set(grades)):
            number = y_true[(members := grades == grade)][0]
            rest = share(y_pred != number, y_true != number).estimate()
            right = share(y_pred == number, members).estimate()
            rows[f"KL-{grade}"] = int(members.sum()), right, rest if self.classes[2:] else None
        return rows

    def deferrals(self) -> list[Deferral]:
        stated = self.answers.get("confident", pd.Series(False, self.answers.index))
        return deferrals(self.predictions, stated[self.scored].to_numpy(bool))

    def by_site(self, more: Mapping[str, "Results"]) -> Breakdown:
        """Where there are several. A site that has one class alone gives no figures."""
        sites = {}
        if "extra_site" in self.cases and self.cases["extra_site"].nunique() > 1:
            names = self.predictions.cases["extra_site"]
            for name in sorted(set(names.dropna()) - {""}):
                sites[str(name)] = self.predictions.subset(names == name)
        sites |= {name: results.predictions for name, results in more.items()}
        return {
            name: (len(site), site.estimates | site.binary_estimates)
            for name, site in sites.items()
            if site.has_two_classes
        }

    def claims(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return claims(self.predictions.y_true, self.predictions.y_prob)

    def by_subgroup(self, columns: Sequence[str]) -> Breakdown:
        return {
            group.name: (
                len(group.predictions),
                group.predictions.binary_estimates | ({"auc": group.auc} if group.auc else {}),
            )
            for group in subgroups(self.predictions, columns)
        }

    def figures(self) -> dict[str, float]:
        """`people` is there only if every case names its person."""
        people = self.part().people
        figures: dict[str, float] = {
            "cases": len(self.predictions),
            **({"people": people} if people else {}),
            "refused": self.refused,
            "prevalence": float(self.predictions.binary.y_true.mean()),
        }
        more = self.binary_estimates | {"calibration_error": self.calibration_error}
        for name, estimate in (self.estimates | more).items():
            figures |= estimate.named(name)
        for label, finding in self.findings.items():
            for name, estimate in finding.estimates.items():
                figures |= estimate.named(f"{label}_{name}")
        return figures

    def table(self) -> pd.DataFrame:
        """For `predictions.csv`."""
        truth = self.cases["truth"].map(lambda number: self.classes[number])
        extras = self.cases[prefixed(self.cases, "extra_")]
        further = {
            f"{label}_truth": finding.cases["truth"].map(finding.classes.__getitem__)
            for label, finding in self.findings.items()
        }
        return self.answers.assign(
            class_of_probability=class_of_probability(self.answers, self.classes),
            truth=truth,
            **further,
            person=self.cases["person_id"],
        ).join(extras)


def class_of_probability(answers: pd.DataFrame, classes: list[str]) -> pd.Series:
    """What `probability` is of: the second of two classes, or else the one that is called."""
    named = answers["prediction"] if classes[2:] else pd.Series(classes[1], answers.index)
    return named.where(answers["status"] == "ok")
