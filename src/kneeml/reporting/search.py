"""The plots of a search, from its summary."""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kneeml.reporting.curves import axis_label
from kneeml.reporting.plots import titled
from kneeml.workspace.params.recipe import SYMBOLS

ENOUGH_TRIALS = 20
"""Complete ones, below which importances change with the seed."""
_STYLES: dict[str, dict[str, Any]] = {
    "complete": {"label": "complete", "marker": "o", "color": "C0"},
    "pruned": {"label": "pruned, so less trained", "marker": "x", "color": "C1"},
    "recipe": {"label": "the recipe's values", "marker": "*", "color": "C3", "markersize": 12},
}
Trial = Mapping[str, Any]


def draw_search(search: Mapping[str, Any], title: str, phantom: bool) -> Figure:
    """`title` is the criterion in words."""
    criterion = search.get("chosen_by", "auc")  # Releases 1 and 2 knew no other.
    trials = [
        {**trial, "score": trial[criterion], "kind": _kind(trial, search)}
        for trial in search["trials"]
        if trial[criterion] is not None
    ]
    keys = list(dict.fromkeys(key for trial in trials for key in trial["params"]))
    count = 1 + len(keys) + bool(search["importances"]) + bool(search.get("fresh"))
    figure = Figure((8, 0.7 + 2.7 * (rows := math.ceil(count / 2))), layout="constrained")
    panels = [figure.add_subplot(rows, 2, number + 1) for number in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_ylabel(axis_label(title))
    history, *others = panels
    _draw_history(history, trials)
    for key in keys:
        _draw_parameter(axes := others.pop(0), trials, key)
        if key == "loss.alpha" and search.get("beta_follows_alpha"):
            beta = axes.secondary_xaxis("top", functions=(_complement, _complement))
            beta.set_xlabel(f"{SYMBOLS['loss.beta']} = 1 - {SYMBOLS[key]}")
    if search["importances"]:
        complete = sum(trial["state"] == "complete" for trial in trials)
        _draw_importances(others.pop(0), search["importances"], complete)
    if search.get("fresh"):
        _draw_fresh_seeds(others.pop(0), search["fresh"])
    figure.suptitle(titled("Search", phantom))
    if trials:
        lines = {line.get_label(): line for axes in panels for line in axes.lines}
        named = [line for label, line in lines.items() if not str(label).startswith("_")]
        figure.legend(handles=named, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _complement(weight: Any) -> Any:
    return 1 - weight


def _kind(trial: Trial, search: Mapping[str, Any]) -> str:
    return "recipe" if trial["params"] == search.get("recipe") else str(trial["state"])


def _scatter(axes: Axes, placed: list[tuple[Any, Trial]]) -> None:
    for kind, style in _STYLES.items():
        if points := [(x, trial["score"]) for x, trial in placed if trial["kind"] == kind]:
            axes.plot(*zip(*points, strict=True), linestyle="", **style)


def _draw_history(axes: Axes, trials: list[dict[str, Any]]) -> None:
    _scatter(axes, [(trial["number"], trial) for trial in trials])
    best = {trial["number"]: trial["score"] for trial in trials if trial["state"] == "complete"}
    so_far = list(accumulate(best.values(), max))
    axes.step(list(best), so_far, where="post", color="grey", zorder=1, label="best so far")
    axes.set_xlabel("Trial")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_parameter(axes: Axes, trials: list[dict[str, Any]], key: str) -> None:
    label = f"{SYMBOLS[key]} ({key})" if key in SYMBOLS else key
    plain = [trial for trial in trials if trial["params"].get("exchange.candidates") == 0]
    if plain and key in ("loss.epsilon", "loss.alpha"):
        # Without exchange no sequence is mixed, so such a trial says nothing about the loss.
        trials, label = [trial for trial in trials if trial not in plain], f"{label}, where N > 0"
    values = [trial["params"][key] for trial in trials]
    if not all(type(value) in (int, float) for value in values):
        values = list(map(str, values))
    elif values and min(values) > 0 and max(values) > 30 * min(values):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")  # Saved plots render no formulas.
        axes.minorticks_off()
    elif all(isinstance(value, int) for value in values):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _scatter(axes, list(zip(values, trials, strict=True)))
    axes.set_xlabel(label)


def _draw_importances(axes: Axes, importances: Mapping[str, float], complete: int) -> None:
    axes.barh([SYMBOLS.get(key, key) for key in importances], list(importances.values()))
    caution = ":\ntoo few to rely on" if complete < ENOUGH_TRIALS else ""
    label = f"Importance (fANOVA), from {complete} complete trials{caution}"
    axes.set(xlabel=label, ylabel="", xlim=(0, 1))
    axes.invert_yaxis()


def _draw_fresh_seeds(axes: Axes, fresh: Mapping[str, list[float]]) -> None:
    for pair in zip(fresh["recipe"], fresh["winner"], strict=True):
        axes.plot(["The recipe's values", "The best trial's"], pair, ".-", color="C2")
    axes.set(xlabel="A line for each fresh seed", xlim=(-0.5, 1.5))
