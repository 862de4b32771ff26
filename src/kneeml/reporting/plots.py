"""Plots of predictions, and what all plots share."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.typing import NDArray

from kneeml.evaluation.calibration import claims, reliability
from kneeml.evaluation.metrics import roc_curve
from kneeml.evaluation.predictions import Predictions
from kneeml.evaluation.probabilities import net_benefit


def save_plots(folder: Path, plots: Mapping[str, Figure]) -> dict[str, str]:
    """Write each as an SVG file, and give it in base64 for a page."""
    encoded = {}
    for name, figure in plots.items():
        for text in figure.findobj(Text):
            text.set_parse_math(False)  # A user's dollar signs are no formula.
        with matplotlib.rc_context({"svg.hashsalt": name}):  # The same plot gives the same bytes.
            figure.savefig(path := folder / f"{name}.svg", metadata={"Date": None})
        encoded[name] = base64.b64encode(path.read_bytes()).decode()
    return encoded


def new_figure(width: float, height: float, columns: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    figure.subplots(1, columns)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, figure.axes


def titled(title: str, phantom: bool) -> str:
    return f"{title}, on phantoms" if phantom else title


def draw_target(predictions: Predictions, heading: str, phantom: bool) -> dict[str, Figure]:
    """All plots of one target, by name. `heading` begins each title."""

    def title(text: str) -> str:
        return titled(heading + text, phantom)

    binary = predictions.binary
    plots = {
        "calibration": _draw_calibration(binary, title("Calibration")),
        "confusion": draw_confusion(predictions, title("Confusion")),
        "decision": _draw_decision_curve(binary, title("Decision curve")),
    }
    if binary.has_two_classes:
        plots["roc"] = _draw_roc(binary, title(f"ROC for {binary.classes[1]}"))
    if predictions.classes[2:]:
        plots["class_roc"] = _draw_roc(predictions, title("ROC for each class"))
        plots["class_calibration"] = _draw_calibration(predictions, title("Calibration"))
    return plots


def _draw_roc(predictions: Predictions, title: str) -> Figure:
    figure, axes = _square(title, "1 - specificity", "Sensitivity")
    axes.plot([0, 1], [0, 1], ":", color="grey")
    if predictions.classes[2:]:
        for number in np.unique(predictions.y_true):
            curve = roc_curve(predictions.y_true == number, predictions.y_prob[:, number])[:2]
            axes.plot(*curve, label=predictions.classes[number], color=f"C{number}")
    else:
        values = {key: rate.value for key, rate in predictions.binary_statistics.items()}
        area = f"AUC {values['auc_positive']:.3f}" if "auc_positive" in values else None
        axes.plot(*roc_curve(predictions.y_true, predictions.y_score)[:2], label=area)
        axes.plot(1 - values["specificity"], values["sensitivity"], "o", label="the model's calls")
    axes.legend(frameon=False, loc="lower right")
    return figure


def _draw_calibration(predictions: Predictions, title: str) -> Figure:
    event = "the likeliest class" if predictions.classes[2:] else predictions.classes[1]
    figure, axes = _square(title, f"Probability of {event}", f"Share labelled {event}")
    stated, observed, _ = reliability(*claims(predictions.y_true, predictions.y_prob))
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(stated, observed, "o-")
    return figure


def _draw_decision_curve(binary: Predictions, title: str) -> Figure:
    across = f"Probability of {binary.classes[1]}\nat which one acts"
    figure, axes = _square(title, across, "Net benefit")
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
    figure, axes = _square(title, "The model's call", "Label")
    numbers, counts = range(len(classes := predictions.classes)), predictions.confusion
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
    from sklearn.manifold import TSNE  # Like the features, it needs the full install.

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


def _square(title: str, across: str, up: str) -> tuple[Figure, Axes]:
    figure, (axes,) = new_figure(3.4, 3.4)
    axes.set_title(title, wrap=True)
    axes.set(xlabel=across, ylabel=up)
    return figure, axes
