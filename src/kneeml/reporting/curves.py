"""Learning curves. Training draws them, so they are apart from the report's other plots."""

import json

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kneeml.evaluation.metrics import titles
from kneeml.training.record import RunRecord


def auc_title(record: RunRecord) -> str:
    """Of the AUC by which training and the search choose."""
    if "model.also" in record.params:
        return "Mean AUC over the findings"
    return titles(json.loads(record.params["model.classes"]))["auc"]


def draw_curves(record: RunRecord) -> Figure:
    figure = Figure((9, 3.4), layout="constrained")
    losses, aucs = figure.subplots(1, 2)
    # Epoch 0 is the model that training began from.
    epochs = dict(enumerate([record.start, *record.history]))
    for axes, key, label in [
        (losses, "train_loss", "training objective"),
        (losses, "val_loss", "validation cross-entropy"),
        (aucs, "val_auc", "validation"),
    ]:
        values = {epoch: scores[key] for epoch, scores in epochs.items() if key in scores}
        axes.plot(list(values), list(values.values()), ".-", label=label)
    aucs.set_ylabel(auc_title(record))
    kept = "epoch kept" if record.best_epoch else "starting weights, kept"
    for axes in (losses, aucs):
        axes.axvline(record.best_epoch, color="grey", linestyle=":", label=kept)
        axes.set_xlabel("Epoch (0 is before training)" if record.start else "Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2)
    if record.tags["phantom"] == "true":
        figure.suptitle("Learning curves, on phantoms")
    return figure
