"""A model's answers on labelled cases, and the figures that follow from them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneeml.data.cohort import knee_ids
from kneeml.data.findings import answers_on, labelled
from kneeml.data.manifest import prefixed
from kneeml.errors import KneemlError
from kneeml.evaluation.calibration import claims, error_by_chance
from kneeml.evaluation.deferral import Deferral, deferrals
from kneeml.evaluation.intervals import Estimate, Jackknife
from kneeml.evaluation.metrics import (
    every_class,
    first_positive,
    grade_contrasts,
    measure,
    positive_name,
    titles,
)
from kneeml.evaluation.probabilities import measure_calibration_error
from kneeml.evaluation.subgroups import subgroups
from kneeml.prediction.scoring import scores_of
from kneeml.reporting.cases import Part
from kneeml.reporting.question import Question
from kneeml.runtime.settings import MRI_CLASSES

Breakdown = dict[str, tuple[int, dict[str, Estimate]]]
"""By group, its number of cases and its figures."""


class Results:
    def __init__(self, cases: pd.DataFrame, answers: pd.DataFrame, classes: list[str]) -> None:
        self.cases, self.answers, self.classes = cases, answers, classes
        self.scored = scored = answers["status"] == "ok"
        self.refusals = answers.loc[~scored, "reason"].value_counts().to_dict()
        self.truth = cases.loc[scored, "truth"].to_numpy()
        if len(set(self.truth)) < 2:
            causes = "; ".join(map(str, self.refusals))
            raise KneemlError(f"No figures: the model refused every case of a class ({causes}).")
        self.people = cases.loc[scored, "person"].to_numpy()
        self.scores = np.array(scores_of(answers)[scored].tolist())
        self.called = answers.loc[scored, "prediction"].map(classes.index).to_numpy(dtype=int)
        self.threshold: float | None = answers["threshold"].iloc[0]
        self.confidence = every_class(self.scores)[np.arange(len(self.truth)), self.called]
        self.model_id = str(answers["model_id"].iloc[0])
        self.phantom = bool(answers["phantom"].iloc[0])
        self.estimates = measure(self.truth, self.scores, self.called, self.people)
        self.titles = titles(classes)
        if classes == [f"KL-{grade}" for grade in range(5)] or "expected_grade" in answers:
            self.estimates |= grade_contrasts(self.truth, self.scores, self.people)

    @cached_property
    def question(self) -> Question:
        cut, positive = first_positive(self.classes), positive_name(self.classes)
        said = every_class(self.scores)[:, cut:].sum(axis=1)
        return Question(positive, self.truth >= cut, self.called >= cut, said, self.people)

    def by_endpoint(self) -> dict[str, dict[str, Estimate]]:
        """All figures, in groups that each keep to one endpoint. The yes-or-no one is first."""
        classes, question = self.classes, self.question
        overall = {k: v for k, v in self.estimates.items() if not k.startswith("auc_")}
        calibration = {"calibration_error": self.calibration_error}
        if len(classes) == 2:
            more = {k: v for k, v in question.estimates.items() if k != "auc_positive"}
            return {f"{classes[1]} against {classes[0]}": overall | more | calibration}
        groups = {
            question.positive: question.estimates,
            f"{classes[0]} to {classes[-1]}": overall | calibration,
        }
        if "auc_kl0_kl2" in self.estimates:
            groups["KL-2 against KL-0"] = {"auc_kl0_kl2": self.estimates["auc_kl0_kl2"]}
        return groups

    @cached_property
    def findings(self) -> dict[str, "Results"]:
        """By further label, where the model answers for it and these cases have both classes."""
        found = {}
        for label, classes in MRI_CLASSES.items():
            if f"{label}_probability" not in self.answers:
                continue
            if (cases := labelled(self.cases[self.scored], label))["truth"].nunique() > 1:
                answers = answers_on(self.answers.loc[cases.index], label)
                found[label] = Results(cases, answers, list(classes))
        return found

    @cached_property
    def calibration_error(self) -> Estimate:
        return measure_calibration_error(*self.claims())

    def calibration_error_by_chance(self) -> float:
        return error_by_chance(self.claims()[1], 0.5)

    def counted(self, unit: str) -> str:
        """A knee that was imaged at several visits is one knee."""
        cases = self.cases.assign(side=self.answers.get("side"))[self.scored]
        if (knees := knee_ids(cases).nunique()) < len(cases):
            return f"{len(cases)} images of {knees} {unit}"
        return f"{len(cases)} {unit}"

    def summary(self, unit: str, origin: str) -> str:
        keys = [key for key in ("auc", "kappa", "accuracy") if key in self.estimates]
        found = "; ".join(f"{self.titles[key]} {self.estimates[key]}" for key in keys)
        refused = len(self.cases) - len(self.truth)
        return f"{origin:.60}, {self.counted(unit)} and {refused} refused: {found}"

    def lost_classes(self) -> list[str]:
        """Those of which the model refused every case."""
        return [self.classes[n] for n in sorted(set(self.cases["truth"]) - set(self.truth))]

    def part(self) -> Part:
        return Part(self.cases, self.answers["reason"].where(~self.scored, ""))

    def by_grade(self) -> dict[str, tuple[int, Estimate, Estimate | None]]:
        """Each grade's cases, their share in the right class, and its class's specificity."""
        if "label_grade" not in self.cases:
            return {}
        grades, knife = (
            self.cases.loc[self.scored, "label_grade"].to_numpy(),
            Jackknife(self.people),
        )
        found = {}
        for grade in sorted(set(grades)):
            own = self.truth[(members := grades == grade)][0]
            rest = knife.share(self.called != own, self.truth != own).estimate()
            right = knife.share(self.called == own, members).estimate()
            found[f"KL-{grade}"] = int(members.sum()), right, rest if self.classes[2:] else None
        return found

    def deferrals(self) -> list[Deferral]:
        stated = self.answers.get("confident", pd.Series(False, self.answers.index))
        is_confident = stated[self.scored].to_numpy(bool)
        return deferrals(self.called == self.truth, self.confidence, is_confident, self.people)

    def by_site(self) -> dict[str, "Results"]:
        """Where there are several. A site that has one class alone gives no figures."""
        if "extra_site" not in self.cases or self.cases["extra_site"].nunique() < 2:
            return {}
        cases = self.cases[self.scored & (self.cases["extra_site"] != "")]
        return {
            str(site): Results(own, self.answers.loc[own.index], self.classes)
            for site, own in cases.groupby("extra_site")
            if own["truth"].nunique() > 1
        }

    def claims(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return claims(self.truth, every_class(self.scores))

    def row(self) -> tuple[int, dict[str, Estimate]]:
        """For a `Breakdown`."""
        return len(self.truth), self.estimates | self.question.headline

    def by_subgroup(self, columns: Sequence[str]) -> Breakdown:
        cases = self.cases.assign(side=self.answers.get("side"))[self.scored]
        rows = {}
        for group in subgroups(cases, scores_of(self.answers)[self.scored], columns):
            headline = self.question.among(cases.index.isin(group.members)).headline
            rows[group.name] = (
                len(group.members),
                headline | ({"auc": group.auc} if group.auc else {}),
            )
        return rows

    def figures(self) -> dict[str, float]:
        """`people` is there only if every case names its person."""
        people = self.part().people
        figures: dict[str, float] = {
            "cases": len(self.truth),
            **({"people": people} if people else {}),
            "refused": len(self.cases) - len(self.truth),
            "prevalence": float(self.question.happened.mean()),
        }
        more = self.question.estimates | {"calibration_error": self.calibration_error}
        for name, found in (self.estimates | more).items():
            figures |= found.named(name)
        for label, own in self.findings.items():
            for name, found in own.estimates.items():
                figures |= found.named(f"{label}_{name}")
        return figures

    def predictions(self) -> pd.DataFrame:
        truth = self.cases["truth"].map(lambda number: self.classes[number])
        extras = self.cases[prefixed(self.cases, "extra_")]
        further = {
            f"{label}_truth": own.cases["truth"].map(own.classes.__getitem__)
            for label, own in self.findings.items()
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
