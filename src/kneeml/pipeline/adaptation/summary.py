"""Before and after an adaptation, as figures, as text and as a page."""

import json
import re
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from kneeml.data.exclusions import REFUSED, left_out, left_out_lines
from kneeml.data.manifest import write_csv
from kneeml.data.summary import nameless
from kneeml.data.tasks import task_named
from kneeml.evaluation.adaptation_choice import ranked_probability_score
from kneeml.evaluation.intervals import Estimate
from kneeml.pipeline.adaptation.local import FOLDS, Local
from kneeml.pipeline.adaptation.near_copies import COPIES
from kneeml.pipeline.adaptation.outcome import Curve, Outcome
from kneeml.registry.versions import Version
from kneeml.reporting.plots import draw_confusion, new_figure, save_plots, titled
from kneeml.reporting.templates import write_html
from kneeml.runtime.confidence import ACCURACY

SHOWN = ("kappa", "accuracy", "auc", "auc_positive", "sensitivity", "specificity")


@dataclass(frozen=True)
class Row:
    before: Estimate
    after: Estimate
    change: Estimate


@dataclass(frozen=True)
class Summary:
    start: str
    origin: str
    local: Local
    outcome: Outcome

    @cached_property
    def rows(self) -> dict[str, Row]:
        outcome, blind = self.outcome, self.local.blind
        rows = {
            key: Row(before, after, change)
            for endpoint in outcome.after.subset(blind).compare(self.local.before.subset(blind))
            for key, (after, before, change) in endpoint.items()
        }
        return {key: rows[key] for key in SHOWN if key in rows}

    @property
    def count(self) -> int:
        """Of the blind labels, on which every figure rests."""
        return int(self.local.blind.sum())

    @property
    def titles(self) -> dict[str, str]:
        return self.local.before.titles

    def figures(self) -> dict[str, float]:
        values = {"cases": float(self.count), "not_blind": float((~self.local.blind).sum())}
        for key, row in self.rows.items():
            values |= {f"{key}_before": row.before.value} | row.after.named(key)
        return values

    def cases(self) -> str:
        unit = task_named(self.local.settings.task).conventions.UNIT
        return f"{self.count} {unit} of {self.origin}"

    def confidence_note(self) -> str:
        settings = replace(self.local.settings, confidence=self.outcome.confidence)
        if settings.phantom or settings.confidence:
            return settings.confidence_note()
        return (
            f"No answer of the new version is confident, since these {self.count} blind "
            f"labels do not show that its surest calls are at least {ACCURACY:.0%} right. That "
            "often takes several hundred."
        )

    def advice(self) -> str:
        if not (curve := self.outcome.curve):
            point, positive = self.outcome.calibration, self.local.before.binary.classes[1]
            threshold = point.cut_threshold if point.threshold is None else point.threshold
            return (
                f"It calls {positive} where the probability of that is {threshold:.3f} or more. "
                "No weights and no probabilities were changed."
            )
        if curve.more_would_help:
            return (
                "More labels would still help: the second half clearly improved the probabilities."
            )
        return "More labels may help little: the second half of these made no clear difference."

    def lines(self) -> list[str]:
        refused = self.local.manifest["reason_code"] == REFUSED.code
        refusals = self.local.manifest["reason"][refused].value_counts().head(3)
        width = max(len(self.titles[key]) for key in self.rows) + 2
        return [
            *self.local.source.reading,
            *left_out_lines(self.local.manifest),
            *(f"{count} {reason}" for reason, count in refusals.items()),
            *self.local.cautions,
            f"Chose {self.outcome.way}. On {self.cases()}, cross-validated, with 95% intervals:",
            f"  {'':<{width}}{'Before':<26}{'After':<26}Change",
            *(
                f"  {self.titles[k]:<{width}}{r.before!s:<26}{r.after!s:<26}{r.change}"
                for k, r in self.rows.items()
            ),
            *(["The model was trained on PHANTOMS."] if self.local.settings.phantom else []),
            self.confidence_note(),
            self.advice(),
        ]

    def write(self, folder: Path, version: Version) -> None:
        local, outcome, is_champion = self.local, self.outcome, version.is_champion()
        write_html(
            folder / "report.html",
            "adaptation.html",
            name=version.name,
            version=version,
            is_champion=is_champion,
            summary=self,
            positive=local.before.binary.classes[1],
            errors={
                way: ranked_probability_score(local.truth, tried.y_prob)[local.blind].mean()
                for way, tried in outcome.tried.items()
            },
            nameless=nameless(local.cases),
            left_out=left_out(local.manifest),
            folds=FOLDS,
            release=metadata.version("kneeml"),
            plots=save_plots(folder, self._plots()),
        )
        self._write_tables(folder)
        stated = {"model_id": version.tags["model_id"], "phantom": self.local.settings.phantom}
        stated |= {"way": outcome.way, "champion": is_champion, **self.figures()}
        (folder / "metrics.json").write_text(json.dumps(stated, indent=2))

    def _write_tables(self, folder: Path) -> None:
        classes, outcome = np.array(self.local.settings.target.class_names), self.outcome
        cases, manifest = self.local.cases, self.local.manifest
        answers = cases[["case"]].assign(
            person=cases["person_id"],
            fold=cases["fold"],
            truth=classes[self.local.truth],
            before=classes[self.local.before.y_pred],
            after=classes[outcome.after.y_pred],
            **{f"probability_{c}": outcome.after.y_prob[:, n] for n, c in enumerate(classes)},
            blind=np.where(self.local.blind, "yes", "no"),
            near_copies=cases["person"].str.extract(rf"^{re.escape(COPIES)}(\d+)$")[0].fillna(""),
        )
        write_csv(answers, folder / "predictions.csv")
        listed = manifest.assign(person=manifest["person_id"])
        write_csv(listed[["case", "person", "reason"]], folder / "manifest.csv")

    def _plots(self) -> dict[str, Figure]:
        blind, phantom = self.local.blind, self.local.settings.phantom
        sides = {"before": self.local.before, "after": self.outcome.after}
        plots = {
            name: draw_confusion(side.subset(blind), titled(name.title(), phantom))
            for name, side in sides.items()
        }
        if curve := self.outcome.curve:
            plots["labels"] = _draw_curve(curve, self.titles[curve.figure], phantom)
        return plots


def _draw_curve(curve: Curve, title: str, phantom: bool) -> Figure:
    figure, (axes,) = new_figure(5, 3.2)
    labels, points = list(curve.points), curve.points.values()
    axes.fill_between(labels, [e.low for e in points], [e.high for e in points], alpha=0.2)
    axes.plot(labels, [e.value for e in points], "o-")
    axes.set(xlabel="Local labels", ylabel=title, xticks=labels)
    axes.set_title(titled("What labels bring", phantom))
    return figure
