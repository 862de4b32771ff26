"""A model's answers on labelled cases, and the figures that follow from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneeml.data.manifest import prefixed
from kneeml.errors import KneemlError
from kneeml.evaluation.calibration import calibration_error, claims
from kneeml.evaluation.deferral import Deferral, deferrals
from kneeml.evaluation.metrics import every_class, grade_contrasts, measure
from kneeml.evaluation.subgroups import Subgroup, subgroups
from kneeml.prediction.scoring import scores_of


class Results:
    def __init__(self, cases: pd.DataFrame, answers: pd.DataFrame, classes: list[str]) -> None:
        self.cases, self.answers, self.classes = cases, answers, classes
        self.scored = scored = answers["status"] == "ok"
        self.refusals = answers.loc[~scored, "reason"].value_counts().to_dict()
        self.truth = cases.loc[scored, "truth"].to_numpy()
        if len(set(self.truth)) < cases["truth"].nunique():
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
        if "expected_grade" in answers:
            self.estimates |= grade_contrasts(self.truth, self.scores, self.people)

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

    def subgroups(self, columns: Sequence[str]) -> list[Subgroup]:
        cases = self.cases.assign(side=self.answers.get("side"))[self.scored]
        return subgroups(cases, scores_of(self.answers)[self.scored], columns)

    def figures(self) -> dict[str, float]:
        figures: dict[str, float] = {
            "cases": len(self.truth),
            "people": len(set(self.people)),
            "refused": len(self.cases) - len(self.truth),
            "calibration_error": calibration_error(*self.claims()),
        }
        for name, found in self.estimates.items():
            figures |= found.named(name)
        return figures

    def predictions(self) -> pd.DataFrame:
        truth = self.cases["truth"].map(lambda number: self.classes[number])
        known = self.cases[["person", *prefixed(self.cases, "extra_")]]
        return self.answers.assign(truth=truth).join(known)
