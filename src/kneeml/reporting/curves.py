"""Plots of how a model came about: its learning curves, and its search."""

import json
from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kneeml.evaluation.metrics import titles
from kneeml.reporting.plots import new_figure, titled
from kneeml.training.record import RunRecord


def auc_title(record: RunRecord) -> str:
    """Of the AUC by which training and the search choose."""
    if "model.also" in record.params:
        return "Mean AUC over the findings"
    return titles(json.loads(record.params["model.classes"]))["auc"]


def draw_curves(record: RunRecord) -> Figure:
    figure, (losses, aucs) = new_figure(9, 3.4, columns=2)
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
        axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2)
    if record.tags["phantom"] == "true":
        figure.suptitle("Learning curves, on phantoms")
    return figure


def draw_search(search: Mapping[str, Any], record: RunRecord) -> Figure:
    figure, (history, importances) = new_figure(8, 3, columns=2)
    for state, marker in {"complete": "o", "pruned": "x"}.items():
        if aucs := {t["number"]: t["auc"] for t in search["trials"] if t["state"] == state}:
            history.plot(list(aucs), list(aucs.values()), marker, label=state)
            history.legend()  # Its frame tells its markers from the trials.
    title = titled("Search", record.tags["phantom"] == "true")
    history.set(xlabel="Trial", ylabel=auc_title(record), title=title)
    history.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    importances.barh(list(search["importances"]), list(search["importances"].values()))
    importances.set(title="Importance (fANOVA)", xlim=(0, 1), visible=bool(search["importances"]))
    importances.invert_yaxis()
    return figure
