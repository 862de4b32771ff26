"""The report's plots of test results."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix, roc_curve

from kneeml.evaluation.calibration import reliability
from kneeml.reporting.results import Results


def draw_roc(results: Results) -> Figure:
    figure, axes = _square("ROC", results, "1 - specificity", "Sensitivity")
    false_rate, true_rate, _ = roc_curve(results.truth, results.probability)
    found = results.estimates
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(false_rate, true_rate, label=f"AUC {found['auc'].value:.3f}")
    point = 1 - found["specificity"].value, found["sensitivity"].value
    axes.plot(*point, "o", label=f"threshold {results.threshold:.2f}")
    axes.legend(frameon=False, loc="lower right")
    return figure


def draw_calibration(results: Results) -> Figure:
    observed = f"Share that is {results.classes[1]}"
    figure, axes = _square("Calibration", results, "Predicted probability", observed)
    said, seen, _ = reliability(results.truth, results.probability)
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.plot(said, seen, "o-")
    return figure


def draw_confusion(results: Results) -> Figure:
    figure, axes = _square("Confusion", results, "Predicted", "True")
    numbers = range(len(results.classes))
    called = (results.probability >= results.threshold).astype(int)
    counts = confusion_matrix(results.truth, called, labels=numbers)
    axes.imshow(counts, cmap="Blues", vmin=0)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if count > counts.max() / 2 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour, size=14)
    axes.set_xticks(numbers, results.classes, parse_math=False)
    axes.set_yticks(numbers, results.classes, parse_math=False)
    return figure


def _square(title: str, results: Results, across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((3.4, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.set(title=title + ", on phantoms" * results.phantom, xlabel=across)
    axes.set_ylabel(up, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
