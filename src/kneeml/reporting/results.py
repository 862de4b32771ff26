"""A model's answers on labelled cases, with those that it refused, and each target's figures."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path

import pandas as pd

from kneeml.core.counts import count_of
from kneeml.data.cohort import knee_ids
from kneeml.data.manifest import labelled
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.evaluation.drift import image_statistics
from kneeml.evaluation.figures import Figures
from kneeml.evaluation.intervals import with_limits
from kneeml.evaluation.metrics import every_class
from kneeml.evaluation.predictions import Predictions
from kneeml.prediction.packages import load_predictor, settings_of
from kneeml.prediction.scoring import answer_all, as_table, one_per_case, two_knee_notes
from kneeml.reporting.cases import Part, own_columns
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.settings import CalibratedTarget, Settings

COMMON = 0.25
"""A warning that this share of the cases get is told with the answer."""


def measure(package: Path, cases: pd.DataFrame) -> "Results":
    def keep(_: Case, knees: list[Answer]) -> tuple[list[Answer], dict[str, float]]:
        traits = {} if knees[0].array is None else image_statistics(knees[0].array)
        return [replace(knee, array=None) for knee in knees], traits

    predictor = load_predictor(package)
    each, images = zip(*answer_all(predictor, cases, keep), strict=True)
    answers = one_per_case(as_table(predictor, cases, list(each)))
    is_scored = answers["status"] == "ok"
    results = Results(
        cases.assign(refusal=answers["reason"].where(~is_scored, "")),
        answers,
        package,
        settings_of(package),
        [knees[0].warnings for knees in compress(each, is_scored)],
        list(compress(images, is_scored)),
    )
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
    warnings: Sequence[Sequence[str]] = ()
    """Of each case that was scored."""
    images: Sequence[Mapping[str, float]] = ()
    """The `image_statistics` of each."""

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
        if (knees := knee_ids(cases.assign(person=self.patients)).nunique()) < len(cases):
            return f"{len(cases)} images of {count_of(knees, self.unit)}"
        return count_of(len(cases), self.unit)

    def summary(self, origin: str) -> str:
        figures = _brief(self.main, ("auc", "kappa", "accuracy"))
        return f"{origin:.60}, {self.counted()} and {len(self.refused)} refused: {figures}"

    def by_warning(self) -> dict[str, Predictions]:
        """The cases that got each kind of warning, under its commonest words. Common ones first."""
        kinds = defaultdict[str, dict[int, str]](dict)
        for number, warnings in enumerate(self.warnings):
            for warning in warnings:
                kinds[getattr(warning, "code", warning)][number] = str(warning)
        kinds.pop("phantom", None)  # It is about the model, and every page says so already.
        predictions, groups = self.main.predictions, {}
        for warned in sorted(kinds.values(), key=len, reverse=True):
            (words, _), *others = Counter(warned.values()).most_common()
            is_warned = [number in warned for number in range(len(predictions))]
            groups[words + ", or the like" * bool(others)] = predictions.subset(is_warned)
        return groups

    def common_warnings(self) -> list[str]:
        return [
            f"{len(warned)} of the {len(self.used)} {self.unit} got this warning: {words}."
            for words, warned in self.by_warning().items()
            if len(warned) >= COMMON * len(self.used)
        ]

    def in_brief(self) -> list[str]:
        """The answer, in three sentences."""
        main, estimates, titles = self.main, self.main.estimates, self.main.predictions.titles
        cases = self.counted() + self.whose
        counts, accuracy = main.in_counts(self.unit), estimates["accuracy"]
        if main.predictions.binary.has_two_classes:
            sensitivity, specificity = (estimates[k].value for k in ("sensitivity", "specificity"))
            counts = (
                f"{counts[:-1]}: a sensitivity of {sensitivity:.0%} and a specificity of "
                f"{specificity:.0%}."
            )
        if not main.predictions.classes[2:]:
            return [
                f"On {cases}, the model agreed with the label in {accuracy.value:.0%} (95% "
                f"interval, {accuracy.low:.0%} to {accuracy.high:.0%}).",
                counts,
                f"Its {titles['auc']} was {estimates['auc']}, where guessing gives 0.5 and a "
                "perfect model 1.",
            ]
        step, steps = ("grade", "grades") if main.target.is_kl_scale else ("class", "classes")
        bias = estimates["bias"]
        leaning = "It showed no clear leaning to higher or lower answers than the labels"
        if bias.low > 0 or bias.high < 0:
            leaning = f"Its answers were {'higher' if bias.low > 0 else 'lower'} than the labels"
        return [
            f"On {cases}, the model gave the label's {step} in {accuracy.value:.0%} and came "
            f"within one {step} in {estimates['within_one'].value:.0%}, for a quadratic kappa of "
            f"{estimates['kappa']}, where chance gives 0 and full agreement 1.",
            f"{leaning}: the mean difference, in {steps}, was {bias}.",
            counts,
        ]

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
        return table.assign(person=self.cases["person_id"]).join(own_columns(self.cases))
