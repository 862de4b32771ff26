"""A finished table as text, CSV, LaTeX and SVG."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kneeml.data.manifest import write_csv
from kneeml.evaluation.intervals import Estimate, with_limits
from kneeml.evaluation.metrics import titles
from kneeml.pipeline.experiments.experiment import Experiment
from kneeml.pipeline.experiments.runs import unit_of
from kneeml.pipeline.experiments.tables import Published, Table
from kneeml.reporting.plots import draw_features, new_figure, save_plots

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_HEADS = {"auc": "AUC", "accuracy": "Accuracy", "f1": "F1", "kappa": "Kappa"}
_HEADS_OF_MEANS = _HEADS | {"auc": "Mean AUC", "f1": "Mean F1"}
"""Over more than two classes. The caption names each figure in full."""


def shown_metrics(table: Table, classes: int) -> list[str]:
    """The table's own comes first."""
    others = ["auc", "accuracy", "f1", *(["kappa"] if classes > 2 else [])]
    return list(dict.fromkeys([table.metric, *others]))


def write_table(folder: Path, table: Table, experiments: list[Experiment], caption: str) -> str:
    """Write the files, and give the table as text."""
    caption = " ".join([caption, *_on_rates(experiments)])
    rows = [_numbers(experiment, experiments[0]) for experiment in experiments]
    rows += [{"row": name, **_stated(figures)} for name, figures in table.published_rows.items()]
    numbers, classes = pd.DataFrame(rows), list(experiments[0].row.data.model.classes)
    write_csv(numbers.assign(caption=caption), folder / "table.csv")
    definitions = {experiment.row.name: _definition(experiment) for experiment in experiments}
    (folder / "rows.json").write_text(json.dumps(definitions, indent=2))
    cells = _cells(numbers, experiments, shown_metrics(table, len(classes)))
    (folder / "table.tex").write_text(_latex(cells, caption), encoding="utf-8")

    title, named = caption.partition(":")[0], titles(classes)
    ours = numbers[: len(experiments)]
    plots = {
        "table": _draw_intervals(ours, table.metric, named[table.metric], title),
        "curves": _draw_curves(experiments, named["auc"], title),
    }
    if table.features:
        firsts = {experiment.row.name: experiment.runs[0] for experiment in experiments}
        panels = {
            name: (run.result()["features"], run.scored["truth"].to_numpy())
            for name, run in firsts.items()
        }
        plots["features"] = draw_features(panels, classes, title)
    save_plots(folder, plots)
    return f"{cells.to_string(index=False)}\n\n{caption}"


def _rates_of(experiment: Experiment) -> str:
    return " or ".join(f"{rate:.3g}" for rate in sorted(set(experiment.chosen_rates)))


def _on_rates(experiments: list[Experiment]) -> list[str]:
    listed = "; ".join(f"{each.row.name}, {_rates_of(each)}" for each in experiments)
    if (count := len(experiments[0].rates)) == 1:
        return [f"Learning rates were not tuned: {listed}."]
    sentences = [f"Each row's learning rate is the best of {count} on validation data: {listed}."]
    if ends := [
        each.row.name
        for each in experiments
        if {min(each.rates), max(each.rates)} & set(each.chosen_rates)
    ]:
        sentences.append(f"A better rate may lie outside those tried for: {'; '.join(ends)}.")
    return sentences


def _numbers(experiment: Experiment, first: Experiment) -> dict[str, Any]:
    row, run = experiment.row, experiment.runs[0]
    train = run.recipe.train
    numbers = {"row": row.name, **_stated(row.published)}
    for metric, statistic in experiment.statistics.items():
        lead = experiment.lead_over(first, metric) or Estimate(np.nan, np.nan, np.nan)
        numbers |= with_limits({metric: statistic.estimate(), f"{metric}_lead": lead})
        numbers[f"{metric}_seed_sd"] = pd.Series(statistic.values[:, 0]).std()
    return numbers | {
        "epochs": train.epochs * train.epoch_share,  # Whole passes over the training cases.
        "steps": run.steps,
        "learning_rate": _rates_of(experiment),
        "training_cases": len(run.learnt),
        "parameters": int(run.training()["parameters"]),
        "cases": len(experiment.scored),
    }


def _stated(published: Published | None) -> dict[str, Any]:
    stated = published.model_dump() if published else dict.fromkeys(Published.model_fields)
    return {"published": stated.pop("figure"), **{f"published_{k}": v for k, v in stated.items()}}


def _definition(experiment: Experiment) -> dict[str, Any]:
    row, run = experiment.row, experiment.runs[0]
    used = pd.concat([run.data.train, run.data.val, run.scored])
    return run.data.section.model_dump(include={"preprocess", "recipe"}) | {
        "split": "knee" if row.by_knee else unit_of(used),
        "validation_by_rate": [
            {one.recipe.train.learning_rate: one.training()["rank"][0] for one in grid}
            for grid in experiment.grids
        ],
        "weights": [str(run.weights) for run in experiment.runs],
    }


def _cells(
    numbers: pd.DataFrame, experiments: list[Experiment], metrics: list[str]
) -> pd.DataFrame:
    """The table that a reader sees, without its empty columns."""

    def written(values: pd.Series, form: str) -> pd.Series:
        return values.dropna().map(form.format)

    heads, (metric, *others) = _HEADS_OF_MEANS if "kappa" in metrics else _HEADS, metrics
    statistics = [experiment.statistics[metric] for experiment in experiments]
    leads = [experiment.lead_over(experiments[0], metric) for experiment in experiments]
    seeds = [statistic.values[:, 0] for statistic in statistics if len(statistic.values) > 1]
    parameters = numbers["parameters"].fillna(numbers["published_parameters"].astype(float))
    columns = {
        "": numbers["row"],
        heads[metric]: pd.Series([str(statistic.estimate()) for statistic in statistics]),
        "Difference": pd.Series([str(lead or "") for lead in leads]),
        "Seeds' range": pd.Series([f"{each.min():.3f} to {each.max():.3f}" for each in seeds]),
        **{heads[key]: written(numbers[key], "{:.3f}") for key in others},
        "Cases": written(numbers["training_cases"], "{:.0f}"),
        "Epochs": written(numbers["epochs"], "{:.3g}"),
        "Steps": written(numbers["steps"], "{:.0f}"),
        "Rate": numbers["learning_rate"],
        "Published": written(numbers["published"], "{:.4f}"),
        "Published F1": written(numbers["published_f1"], "{:.4f}"),
        "Parameters": written(parameters / 1e6, "{:.2f} M"),
    }
    cells = pd.DataFrame(columns, dtype=object).fillna("")
    return cells.loc[:, (cells != "").any()]


def _latex(cells: pd.DataFrame, caption: str) -> str:
    def escape(text: str) -> str:  # pandas would leave the caption as it is.
        return re.sub(r"[\\~^&%$#_{}]", lambda sign: _LATEX.get(sign[0], f"\\{sign[0]}"), text)

    text = cells.map(escape).to_latex(index=False, caption=escape(caption))
    return re.sub(r"\\(top|mid|bottom)rule", r"\\hline", text)  # So it needs no package.


def _draw_intervals(numbers: pd.DataFrame, metric: str, label: str, title: str) -> Figure:
    figure, (axes,) = new_figure(6.5, 1.5 + 0.3 * len(numbers))
    axes.hlines(numbers.index, numbers[f"{metric}_low"], numbers[f"{metric}_high"])
    axes.plot(numbers[metric], numbers.index, "o", label="ours, with its 95% interval")
    if len(published := numbers["published"].dropna()):
        axes.plot(published, published.index, "x", label="published")
    axes.set_yticks(numbers.index, numbers["row"])
    axes.set(xlabel=label, ylim=(len(numbers) - 0.5, -0.5))
    figure.suptitle(title)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _draw_curves(experiments: list[Experiment], label: str, title: str) -> Figure:
    figure, (axes,) = new_figure(7.5, 4)
    for number, experiment in enumerate(experiments):
        curve = np.mean([run.training()["curve"] for run in experiment.runs], axis=0)
        style = ".-" if number < 10 else ".--"
        steps = np.linspace(0, experiment.runs[0].steps, len(curve) + 1)[1:]
        axes.plot(steps, curve, style, label=experiment.row.name)
    axes.set(xlabel="Step", ylabel=f"{label}, on validation data", title=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(loc="outside right center", frameon=False)
    return figure
