"""A model's learning curves."""

import json
from textwrap import fill

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kneeml.evaluation.criterion import criterion_title
from kneeml.reporting.plots import new_figure
from kneeml.training.record import RunRecord


def title_of(record: RunRecord, criterion: str = "") -> str:
    """Of a criterion for this run's model: by default, the one that chose its epoch."""
    classes = json.loads(record.params["model.classes"])
    return criterion_title(criterion or record.chosen_by, classes, "model.also" in record.params)


def axis_label(title: str) -> str:
    return fill(title[0].upper() + title[1:], 36)


def draw_curves(record: RunRecord) -> Figure:
    figure, (losses, chosen) = new_figure(9, 3.4, columns=2)
    # Epoch 0 is the model that training began from.
    epochs = dict(enumerate([record.start, *record.history]))
    for axes, key, label in [
        (losses, "train_loss", "training objective"),
        (losses, "val_loss", "validation cross-entropy"),
        (chosen, f"val_{record.chosen_by}", "validation"),
    ]:
        values = {epoch: scores[key] for epoch, scores in epochs.items() if key in scores}
        axes.plot(list(values), list(values.values()), ".-", label=label)
    chosen.set_ylabel(axis_label(title_of(record)))
    kept = "epoch kept" if record.best_epoch else "starting weights, kept"
    for axes in (losses, chosen):
        axes.axvline(record.best_epoch, color="grey", linestyle=":", label=kept)
        axes.set_xlabel("Epoch (0 is before training)" if record.start else "Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2)
    if record.tags["phantom"] == "true":
        figure.suptitle("Learning curves, on phantoms")
    return figure
