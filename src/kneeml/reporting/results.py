"""A model's answers on labelled cases, with those that it refused, and each target's figures."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from kneeml.data.cohort import knee_ids
from kneeml.data.manifest import labelled, prefixed
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.evaluation.figures import Figures
from kneeml.evaluation.intervals import with_limits
from kneeml.evaluation.metrics import every_class
from kneeml.evaluation.predictions import Predictions
from kneeml.prediction.packages import load_predictor, settings_of
from kneeml.prediction.scoring import one_per_case, score, two_knee_notes
from kneeml.reporting.cases import Part
from kneeml.runtime.settings import CalibratedTarget, Settings


def measure(package: Path, cases: pd.DataFrame) -> "Results":
    answers = one_per_case(score(load_predictor(package), cases))
    cases = cases.assign(refusal=answers["reason"].where(answers["status"] != "ok", ""))
    results = Results(cases, answers, package, settings_of(package))
    if results.used["truth"].nunique() < 2:
        causes = "; ".join(results.reasons().index)
        fault = f"No figures: the model refused every case of a class ({causes})."
        raise KneemlError("\n".join([fault, *two_knee_notes(answers)]))
    return results


def _brief(figures: Figures, keys: tuple[str, ...] = ("auc", "kappa")) -> str:
    estimates, titles = figures.headline, figures.predictions.titles
    return "; ".join(f"{titles[key]} {estimates[key]}" for key in keys if key in estimates)


@dataclass(frozen=True)
class Results(Part):
    answers: pd.DataFrame
    """A row for each case."""
    package: Path
    settings: Settings

    @cached_property
    def targets(self) -> list[Figures]:
        """Of each target of which these cases have two classes. The main one is first."""
        main, *further = self.settings.targets
        scored = self.used.assign(side=self.answers.get("side"))
        targets = [self._figures(main, scored, prefix="")]
        targets += [self._figures(t, labelled(scored, t.name), f"{t.name}_") for t in further]
        return [figures for figures in targets if figures.predictions.has_two_classes]

    def further_summaries(self) -> dict[str, str]:
        """Each further target's figures in a line."""
        names = [target.name for target in self.settings.targets[1:]]
        lines = dict.fromkeys(names, "no figures, since these cases lack two of its classes")
        for figures in self.targets[1:]:
            lines[figures.target.name] = (
                f"{_brief(figures)}, on {self.counted(figures.predictions)}"
            )
        return lines

    def _figures(self, target: CalibratedTarget, cases: pd.DataFrame, prefix: str) -> Figures:
        answers, classes = self.answers.loc[cases.index], target.class_names
        columns = [f"{prefix}probability_{name}" for name in classes]
        y_prob = every_class(answers[columns] if classes[2:] else answers[f"{prefix}probability"])
        y_pred = answers[f"{prefix}prediction"].map(classes.index).to_numpy(int)
        return Figures(target, Predictions(cases, classes, y_prob, y_pred), prefix)

    @property
    def main(self) -> Figures:
        return self.targets[0]

    @property
    def model_id(self) -> str:
        return str(self.answers["model_id"].iloc[0])

    @property
    def unit(self) -> str:
        return task_named(self.settings.task).conventions.UNIT

    def counted(self, among: Predictions | None = None) -> str:
        """The scored cases, or some of them. A knee at several visits is one knee."""
        cases = (among or self.main.predictions).cases
        if (knees := knee_ids(cases).nunique()) < len(cases):
            return f"{len(cases)} images of {knees} {self.unit}"
        return f"{len(cases)} {self.unit}"

    def summary(self, origin: str) -> str:
        figures = _brief(self.main, ("auc", "kappa", "accuracy"))
        return f"{origin:.60}, {self.counted()} and {len(self.refused)} refused: {figures}"

    def lost_classes(self) -> list[str]:
        """Those of which the model refused every case."""
        lost = set(self.cases["truth"]) - set(self.used["truth"])
        return [self.settings.target.class_names[number] for number in sorted(lost)]

    def metrics(self) -> dict[str, float]:
        """`people` is there only if every case names its person."""
        metrics: dict[str, float] = {"people": self.people} if self.people else {}
        metrics["refused"] = len(self.refused)
        for figures in self.targets:
            metrics[f"{figures.prefix}cases"] = len(figures.predictions)
            metrics[f"{figures.prefix}prevalence"] = figures.prevalence
            metrics |= with_limits(figures.estimates, figures.prefix)
        return metrics

    def table(self) -> pd.DataFrame:
        """For `predictions.csv`. A `probability` is of the second of two classes, or the call."""
        classes = self.settings.target.class_names
        stated = self.answers["prediction"] if classes[2:] else classes[1]
        table = self.answers.assign(
            class_of_probability=pd.Series(stated, self.used.index),
            truth=self.cases["truth"].map(classes.__getitem__),
        )
        for figures in self.targets[1:]:
            truth, names = figures.predictions.cases["truth"], figures.predictions.classes
            table[f"{figures.prefix}truth"] = truth.map(names.__getitem__)
        extras = self.cases[prefixed(self.cases, "extra_")]
        return table.assign(person=self.cases["person_id"]).join(extras)
