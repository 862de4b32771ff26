"""A finished table as text, CSV, LaTeX and SVG."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from kneeml.data.manifest import write_csv
from kneeml.evaluation.intervals import Estimate, Statistic
from kneeml.evaluation.metrics import titles
from kneeml.pipeline.experiments.tables import Published, Row, Table
from kneeml.reporting.plots import draw_features, save_svg

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_HEADS = {"auc": "AUC", "accuracy": "Accuracy", "f1": "F1", "kappa": "Kappa"}
_HEADS_OF_MEANS = _HEADS | {"auc": "Mean AUC", "f1": "Mean F1"}
"""Over more than two classes. The caption names each figure in full."""


@dataclass(frozen=True)
class Outcome:
    row: Row
    cases: list[int]
    figures: dict[str, Statistic]
    curves: NDArray[np.float64]
    features: NDArray[np.float64]
    feature_classes: NDArray[np.int64]
    parameters: int
    weights: list[Path]
    split: str
    """What its splits keep together: a person, a knee or a case."""

    @property
    def classes(self) -> list[str]:
        return list(self.row.data.model.classes)

    @property
    def epochs(self) -> float:
        """Counted in whole passes over the training cases."""
        return self.row.recipe.train.epochs * self.row.recipe.train.epoch_share

    def estimate(self, metric: str) -> Estimate:
        return self.figures[metric].estimate()

    def lead_over(self, other: "Outcome", metric: str) -> Estimate | None:
        if other is self or other.cases != self.cases:
            return None
        return self.figures[metric].minus(other.figures[metric])


def shown_metrics(table: Table, classes: int) -> list[str]:
    """The table's own comes first."""
    others = ["auc", "accuracy", "f1", *(["kappa"] if classes > 2 else [])]
    return list(dict.fromkeys([table.metric, *others]))


def write_table(folder: Path, table: Table, outcomes: list[Outcome], caption: str) -> str:
    """Write the files, and give the table as text."""
    others = table.published_rows.items()
    numbers = [_numbers(outcome, outcomes[0]) for outcome in outcomes]
    numbers += [{"row": name, **_stated(published)} for name, published in others]
    write_csv(pd.DataFrame(numbers).assign(caption=caption), folder / "table.csv")
    rows = {outcome.row.name: _definition(outcome) for outcome in outcomes}
    (folder / "rows.json").write_text(json.dumps(rows, indent=2))

    cells = [_cells(outcome, outcomes[0], table) for outcome in outcomes]
    cells += [{"": name, **_published_cells(published)} for name, published in others]
    shown = pd.DataFrame(cells).fillna("")
    shown = shown.loc[:, (shown != "").any()]
    (folder / "table.tex").write_text(_latex(shown, caption), encoding="utf-8")
    title = caption.partition(":")[0]
    save_svg(_draw_intervals(outcomes, table.metric, title), folder / "table.svg")
    save_svg(_draw_curves(outcomes, title), folder / "curves.svg")
    if table.features:
        panels = {o.row.name: (o.features, o.feature_classes) for o in outcomes}
        save_svg(draw_features(panels, outcomes[0].classes, title), folder / "features.svg")
    return f"{shown.to_string(index=False)}\n\n{caption}"


def _numbers(outcome: Outcome, first: Outcome) -> dict[str, Any]:
    numbers: dict[str, Any] = {"row": outcome.row.name, **_stated(outcome.row.published)}
    for metric, statistic in outcome.figures.items():
        by_seed = statistic.values[:, 0]
        estimates = {
            metric: outcome.estimate(metric),
            f"{metric}_lead": outcome.lead_over(first, metric),
        }
        for name, parts in estimates.items():
            for part in ("value", "low", "high"):
                numbers[f"{name}_{part}".removesuffix("_value")] = parts and asdict(parts)[part]
        numbers[f"{metric}_seed_sd"] = by_seed.std(ddof=1) if len(by_seed) > 1 else None
    sizes = {"epochs": outcome.epochs, "parameters": outcome.parameters}
    return numbers | sizes | {"cases": len(outcome.cases)}


def _stated(published: Published | None) -> dict[str, Any]:
    stated = published.model_dump() if published else dict.fromkeys(Published.model_fields)
    return {"published": stated.pop("figure"), **{f"published_{k}": v for k, v in stated.items()}}


def _definition(outcome: Outcome) -> dict[str, Any]:
    section = outcome.row.data.section.model_dump(include={"preprocess", "recipe"})
    return section | {"split": outcome.split, "weights": list(map(str, outcome.weights))}


def _cells(outcome: Outcome, first: Outcome, table: Table) -> dict[str, str]:
    metric, *others = shown_metrics(table, len(outcome.classes))
    heads = _HEADS_OF_MEANS if len(outcome.classes) > 2 else _HEADS
    by_seed = outcome.figures[metric].values[:, 0]
    return {
        "": outcome.row.name,
        heads[metric]: str(outcome.estimate(metric)),
        "Difference": str(outcome.lead_over(first, metric) or ""),
        "Seeds' range": f"{by_seed.min():.3f} to {by_seed.max():.3f}" if len(by_seed) > 1 else "",
        **{heads[key]: f"{outcome.figures[key].value:.3f}" for key in others},
        "Epochs": f"{outcome.epochs:.3g}",
        **_published_cells(outcome.row.published),
        "Parameters": _millions(outcome.parameters),
    }


def _published_cells(published: Published | None) -> dict[str, str]:
    return {
        "Published": f"{published.figure:.4f}" if published else "",
        "Published F1": f"{published.f1:.4f}" if published and published.f1 else "",
        "Parameters": _millions(published.parameters) if published and published.parameters else "",
    }


def _millions(count: int) -> str:
    return f"{count / 1e6:.2f} M"


def _latex(shown: pd.DataFrame, caption: str) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\~^&%$#_{}]", lambda sign: _LATEX.get(sign[0], f"\\{sign[0]}"), text)

    header, *rows = (
        " & ".join(map(escape, r)) + r" \\" for r in [shown.columns, *shown.to_numpy()]
    )
    lines = [r"\begin{table}", rf"\caption{{{escape(caption)}}}"]
    lines += [rf"\begin{{tabular}}{{{'l' * shown.shape[1]}}}", r"\hline", header, r"\hline", *rows]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", r"\end{table}", ""])


def _draw_intervals(outcomes: list[Outcome], metric: str, title: str) -> Figure:
    figure = Figure((6.5, 1.5 + 0.3 * len(outcomes)), layout="constrained")
    axes, rows = figure.subplots(), range(len(outcomes))
    estimates = [outcome.estimate(metric) for outcome in outcomes]
    axes.hlines(rows, [e.low for e in estimates], [e.high for e in estimates])
    axes.plot([e.value for e in estimates], rows, "o", label="ours, with its 95% interval")
    published = np.array([_stated(o.row.published)["published"] for o in outcomes], dtype=float)
    if np.isfinite(published).any():
        axes.plot(published, rows, "x", label="published")
    axes.set_yticks(rows, [outcome.row.name for outcome in outcomes])
    axes.set(xlabel=titles(outcomes[0].classes)[metric], ylim=(len(outcomes) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _draw_curves(outcomes: list[Outcome], title: str) -> Figure:
    figure = Figure((7.5, 4), layout="constrained")
    axes = figure.subplots()
    for number, outcome in enumerate(outcomes):
        curve, style = outcome.curves.mean(axis=0), ".-" if number < 10 else ".--"
        axes.plot(range(1, len(curve) + 1), curve, style, label=outcome.row.name)
    axes.set(xlabel="Epoch", ylabel=f"{titles(outcomes[0].classes)['auc']}, on validation data")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(title)
    figure.legend(loc="outside right center", frameon=False)
    return figure
