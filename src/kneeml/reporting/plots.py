"""The report's plots."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from sklearn.manifold import TSNE
from sklearn.metrics import confusion_matrix, roc_curve

from kneeml.evaluation.calibration import reliability
from kneeml.evaluation.predictions import Predictions
from kneeml.evaluation.probabilities import net_benefit
from kneeml.reporting.results import Results


def save_svg(figure: Figure, path: Path) -> None:
    """The same figure gives the same bytes, and a user's dollar signs are no formula."""
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    with matplotlib.rc_context({"svg.hashsalt": path.stem}):
        figure.savefig(path, metadata={"Date": None})


def titled(title: str, phantom: bool) -> str:
    return f"{title}, on phantoms" if phantom else title


def draw_roc(results: Results) -> Figure:
    binary, headline = results.predictions.binary, results.binary_estimates
    figure, axes = _roc_axes(f"ROC for {results.positive}", results.phantom)
    area = f"AUC {headline['auc_positive'].value:.3f}" if "auc_positive" in headline else None
    axes.plot(*roc_curve(binary.y_true, binary.y_score)[:2], label=area)
    point = 1 - headline["specificity"].value, headline["sensitivity"].value
    axes.plot(*point, "o", label="the model's calls")
    axes.legend(frameon=False, loc="lower right")
    return figure


def draw_class_rocs(results: Results) -> Figure:
    figure, axes = _roc_axes("ROC for each class", results.phantom)
    y_true, y_prob = results.predictions.y_true, results.predictions.y_prob
    for number in np.unique(y_true):
        curve = roc_curve(y_true == number, y_prob[:, number])[:2]
        axes.plot(*curve, label=results.classes[number], color=f"C{number}")
    axes.legend(frameon=False, loc="lower right")
    return figure


def _roc_axes(title: str, phantom: bool) -> tuple[Figure, Axes]:
    figure, axes = _square(titled(title, phantom), "1 - specificity", "Sensitivity")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    return figure, axes


def draw_calibration(y_true: ArrayLike, y_prob: ArrayLike, event: str, phantom: bool) -> Figure:
    title = titled("Calibration", phantom)
    figure, axes = _square(title, f"Probability of {event}", f"Share labelled {event}")
    stated, observed, _ = reliability(y_true, y_prob)
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(stated, observed, "o-")
    return figure


def draw_decision_curve(results: Results) -> Figure:
    title = titled("Decision curve", results.phantom)
    across = f"Probability of {results.positive}\nat which one acts"
    figure, axes = _square(title, across, "Net benefit")
    binary = results.predictions.binary
    y_true, thresholds = binary.y_true == 1, np.linspace(0.01, 0.95, 95)
    everyone = net_benefit(y_true, np.ones(len(y_true)), thresholds)
    axes.plot(thresholds, net_benefit(y_true, binary.y_score, thresholds), label="the model")
    axes.plot(thresholds, everyone, "--", color="grey", label="act on all")
    axes.axhline(0, linestyle=":", color="grey", label="act on none")
    top = max(y_true.mean(), 0.01)
    axes.set(xlim=(0, 1), ylim=(-0.45 * top, 1.1 * top))
    axes.legend(frameon=False, loc="lower left", fontsize="small")
    return figure


def draw_confusion(predictions: Predictions, title: str) -> Figure:
    figure, axes = _square(title, "Predicted", "True")
    numbers = range(len(classes := predictions.classes))
    counts = confusion_matrix(predictions.y_true, predictions.y_pred, labels=numbers)
    axes.pcolormesh(numbers, numbers, counts, cmap="Blues", vmin=0)  # No raster, unlike imshow.
    axes.set(aspect="equal", ylim=(len(classes) - 0.5, -0.5))
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if count > counts.max() / 2 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour, size=12)
    axes.set_xticks(numbers, classes)
    axes.set_yticks(numbers, classes)
    return figure


def draw_features(
    panels: Mapping[str, tuple[NDArray[Any], NDArray[Any]]], classes: list[str], title: str
) -> Figure:
    """A t-SNE for each named pair of features and true classes."""
    columns, rows = min(len(panels), 4), (len(panels) + 3) // 4
    figure = Figure((0.6 + 3 * columns, 0.7 + 3 * rows), layout="constrained")
    for number, (name, (features, truth)) in enumerate(panels.items(), start=1):
        tsne = TSNE(perplexity=min(30, (len(truth) - 1) / 3), init="random", random_state=0)
        points, axes = tsne.fit_transform(features), figure.add_subplot(rows, columns, number)
        dots = [
            axes.scatter(points[truth == c, 0], points[truth == c, 1], 8)
            for c in range(len(classes))
        ]
        axes.set(xticks=[], yticks=[])
        axes.set_title(name)
    figure.suptitle(title)
    figure.legend(
        dots, classes, loc="outside lower center", ncols=min(len(classes), 3), frameon=False
    )
    return figure


def draw_search(search: Mapping[str, Any], auc_title: str, phantom: bool) -> Figure:
    figure = Figure((8, 3), layout="constrained")
    history, importances = figure.subplots(1, 2)
    for state, marker in {"complete": "o", "pruned": "x"}.items():
        if trials := [trial for trial in search["trials"] if trial["state"] == state]:
            history.plot(
                [t["number"] for t in trials], [t["auc"] for t in trials], marker, label=state
            )
            history.legend()  # Its frame tells its markers from the trials.
    history.set(xlabel="Trial", ylabel=auc_title, title=titled("Search", phantom))
    history.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    importances.barh(list(search["importances"]), list(search["importances"].values()))
    importances.set(title="Importance (fANOVA)", xlim=(0, 1))
    importances.invert_yaxis()
    importances.set_visible(bool(search["importances"]))
    for axes in (history, importances):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _square(title: str, across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((3.4, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, wrap=True)
    axes.set_xlabel(across)
    axes.set_ylabel(up)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
