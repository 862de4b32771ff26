"""Before and after an adaptation, as figures, as text and as a page."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kneeml.data.exclusions import NOT_BLIND, REFUSED, left_out, left_out_lines
from kneeml.data.manifest import write_csv
from kneeml.data.readings import is_blind
from kneeml.data.summary import nameless
from kneeml.data.tasks import task_named
from kneeml.evaluation.adaptation_choice import ranked_probability_score
from kneeml.evaluation.intervals import Estimate
from kneeml.evaluation.metrics import in_sentence, linear_kappa, mean_difference
from kneeml.pipeline.adaptation.local import FOLDS, Local
from kneeml.pipeline.adaptation.near_copies import COPIES
from kneeml.pipeline.adaptation.outcome import (
    CALIBRATION,
    FINE_TUNING,
    HEAD,
    NOTHING,
    Curve,
    Outcome,
)
from kneeml.registry.lineage import software
from kneeml.registry.versions import Version
from kneeml.reporting import methods
from kneeml.reporting.cases import Part, own_columns
from kneeml.reporting.page import write_page
from kneeml.reporting.plots import draw_confusion, new_figure, titled
from kneeml.reporting.results import Results
from kneeml.runtime.confidence import ACCURACY

OVER_ALL = ("kappa", "linear_kappa", "accuracy", "bias", "auc")
SHOWN = (*OVER_ALL, "auc_positive", "sensitivity", "specificity")
WAYS = {
    NOTHING: "leaving it unchanged",
    CALIBRATION: "a new calibration (one scale, and a bias for each class, fitted to its logits)",
    HEAD: "a new head (its last layer refitted, with a penalty on moving from the old one)",
    FINE_TUNING: "fine-tuning (all its weights trained further, at half its learning rate)",
}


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
        before, after = (
            p.subset(self.local.blind) for p in (self.local.before, self.outcome.after)
        )
        rows = {
            key: Row(old, new, change)
            for endpoint in after.compare(before)
            for key, (new, old, change) in endpoint.items()
        }
        if (count := len(after.classes)) > 2:
            y_true, people, calls = after.y_true, after.jackknife, (before.y_pred, after.y_pred)
            a, b = (linear_kappa(y_true, y_pred, people) for y_pred in calls)
            rows["linear_kappa"] = Row(a.estimate(), b.estimate(), b.minus(a))
            pairs = [(y_pred, y_true) for y_pred in calls] + [(after.y_pred, before.y_pred)]
            rows["bias"] = Row(*(mean_difference(*pair, count, people) for pair in pairs))
        return {key: rows[key] for key in SHOWN if key in rows}

    def endpoints(self) -> list[dict[str, Row]]:
        """The rows, in a table for each endpoint."""
        if "kappa" not in self.rows:
            return [self.rows]
        tables = [
            {k: r for k, r in self.rows.items() if (k in OVER_ALL) == s} for s in (True, False)
        ]
        return list(filter(None, tables))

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
            f"  {'':<{width}}{'Before':<27}{'After':<27}Change",
            *(
                f"  {self.titles[k]:<{width}}{r.before!s:<27}{r.after!s:<27}{r.change}"
                for k, r in self.rows.items()
            ),
            *(["The model was trained on PHANTOMS."] if self.local.settings.phantom else []),
            self.confidence_note(),
            self.advice(),
        ]

    @property
    def is_unchanged(self) -> bool:
        return self.outcome.way == NOTHING

    def in_brief(self, results: Results) -> list[str]:
        """The answer, in three sentences."""
        local, way, rows = self.local, self.outcome.way, self.rows
        cases = f"{len(local.cases)} labelled {results.unit}"
        done = f"The model {self.start} was adapted on {cases}, by {way}."
        if self.is_unchanged:
            agreement, *others = results.in_brief()
            done = f"On {cases}, no way of adapting clearly beat {self.start}, so it is unchanged."
            return [done, agreement, others[-1] if "kappa" in rows else others[0]]
        if self.outcome.sets_point:
            done = f"The threshold of {self.start} was set on {cases}, for {way}."
        key = "kappa" if "kappa" in rows else "accuracy" if self.outcome.sets_point else "auc"
        row, verdict = rows[key], "which could be chance"
        if row.change.low > 0 or row.change.high < 0:
            verdict = f"which is a clear {'gain' if row.change.low > 0 else 'loss'}"
        rates = " and ".join(
            f"{rate} went from {rows[rate].before.value:.0%} to {rows[rate].after.value:.0%}"
            for rate in ("sensitivity", "specificity")
            if rate in rows
        )
        return [
            done,
            f"In cross-validation, its {in_sentence(self.titles[key])} went from "
            f"{row.before.value:.3f} to {row.after.value:.3f}, a change of {row.change}, "
            f"{verdict}.",
            f"For {local.before.binary.classes[1]}, {rates}.",
        ]

    def _results(self, version: Version) -> Results:
        """The answers after adapting, for the blind labels. Only the main target was adapted."""
        local, outcome = self.local, self.outcome
        after, settings = outcome.after.subset(local.blind), local.settings
        target = settings.recalibrated(outcome.calibration).target
        manifest = local.manifest
        refused = manifest[(manifest["reason_code"] == REFUSED.code) & is_blind(manifest)]
        refused = refused.assign(refusal=refused["reason"].str.removeprefix(f"{REFUSED}: "))
        cases = pd.concat([after.cases.assign(refusal=""), refused], ignore_index=True)
        knees = list(compress(local.answers, local.blind))
        answers = pd.DataFrame(after.y_prob, columns=[f"probability_{c}" for c in after.classes])
        answers = answers.assign(
            probability=after.y_prob[:, 1],
            prediction=np.array(after.classes)[after.y_pred],
            side=pd.Series([answer.side for answer in knees], dtype=object),
            model_id=version.tags["model_id"],
        )
        if shown := outcome.confidence:
            arrays = (local.arrays[row] for row in after.cases["row"])
            answers["confident"] = list(map(shown.covers, after.confidence, arrays))
        warnings = [answer.warnings for answer in knees]
        settings = replace(settings, targets=[target], confidence=outcome.confidence)
        return Results(cases, answers, version.package(), settings, warnings)

    def _adaptation(self, model_id: str) -> str:
        """The paragraph of the Methods."""
        local, outcome = self.local, self.outcome
        count, unnamed = len(local.cases), nameless(local.cases)
        grouping = "with each patient's cases in one fold"
        if unnamed == count:
            grouping = "but no case named its patient, so one patient may be in several folds"
        elif unnamed:
            grouping += f", but for {unnamed} cases that named no patient"
        sentences = [
            f"The {count} cases were dealt into {FOLDS} folds, balanced by label, {grouping}."
        ]
        if outcome.sets_point:
            return (
                f"{sentences[0]} No weights or probabilities were changed. The final model (id "
                f"{model_id}) had its threshold set for {outcome.way} on all cases, and each fold "
                "was scored with the threshold that the other folds gave."
            )
        options = "; ".join(WAYS[way] for way in outcome.tried)
        sentences += [
            "Cases whose image or patient the model was known to have learnt from had been left "
            f"out. By cross-validation we compared {options}. Any "
            "changed network was calibrated on its answers for cases that it had not learnt from. "
            "We chose the option with the lowest ranked probability score, provided that it beat "
            "the unchanged model by one standard error.",
        ]
        ending = (
            "So that this choice would not flatter the results, each fold was scored with the "
            f"option that the other folds chose. The final model (id {model_id}) was then made "
            f"from all the cases, by {outcome.way}. The results are thus an internal test. "
            "Acceptance required them to beat the original model's ranked probability score by "
            "over one standard error, with no clear harm to agreement or discrimination."
        )
        if self.is_unchanged:
            ending = f"None did, so the final model (id {model_id}) answers as before."
        return " ".join([*sentences, ending])

    def _methods(
        self, results: Results, parts: dict[str, Part], excluded: dict[str, int]
    ) -> dict[str, str]:
        settings = results.settings
        changes = (
            f"{self.titles[key]} was {row.after}."
            if self.is_unchanged
            else f"{self.titles[key]} went from {row.before} to {row.after}."
            for key, row in self.rows.items()
        )
        return {
            "Patients": methods.patients(parts, excluded, results.unit),
            "Reference standard": methods.reference_standard(settings.target, parts, excluded),
            "Preprocessing": methods.preprocessing(settings),
            **methods.finished_model(self.start, self.local.package),
            "Adaptation": self._adaptation(results.model_id),
            "Answers": methods.answers(settings),
            "Statistics": methods.statistics(results, settings.target.class_names)
            + " Changes are paired differences, with jackknife t intervals.",
            "Software": f"We used {software()} and ONNX Runtime {metadata.version('onnxruntime')}.",
            "Results": " ".join(changes),
        }

    def write(self, folder: Path, version: Version, subgroups: Sequence[str] = ()) -> None:
        local, outcome, is_champion = self.local, self.outcome, version.is_champion()
        results = self._results(version)
        parts: dict[str, Part] = {"Adapting and measuring": results}
        if not local.blind.all():
            parts["Adapting only, since not blind"] = Part(
                local.cases[~local.blind].assign(refusal="")
            )
        is_refused = local.manifest["reason_code"] == REFUSED.code
        excluded = left_out(local.manifest[~is_refused])
        if not_blind := int((is_refused & ~is_blind(local.manifest)).sum()):
            excluded[f"{REFUSED}, and {NOT_BLIND}"] = not_blind
        write_page(
            folder,
            "adaptation.html",
            results,
            parts,
            subgroups,
            self._plots(),
            self._methods(results, parts, excluded),
            explains=False,
            name=version.name,
            heading="Cross-validated results",
            origin=self.origin,
            in_brief=self.in_brief(results),
            cautions=local.cautions,
            confidence_note=self.confidence_note(),
            left_out=excluded,
            version=version,
            gate=version.gate,
            is_champion=is_champion,
            summary=self,
            errors={
                way: ranked_probability_score(local.truth, tried.y_prob)[local.blind].mean()
                for way, tried in outcome.tried.items()
            },
            folds=FOLDS,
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
            side=pd.Series([answer.side for answer in self.local.answers], dtype=object),
            near_copies=cases["person"].str.extract(rf"^{re.escape(COPIES)}(\d+)$")[0].fillna(""),
        )
        write_csv(answers.join(own_columns(cases)), folder / "predictions.csv")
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
    figure, (axes,) = new_figure(3.4, 3.4)
    labels, points = list(curve.points), curve.points.values()
    axes.fill_between(labels, [e.low for e in points], [e.high for e in points], alpha=0.2)
    axes.plot(labels, [e.value for e in points], "o-")
    axes.set(xlabel="Local labels", ylabel=title, xticks=labels)
    axes.set_title(titled("What labels bring", phantom))
    return figure
