"""Learning curves. Training draws them, so they are apart from the report's other plots."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from kneeml.training.record import RunRecord


def draw_curves(record: RunRecord) -> Figure:
    figure = Figure((9, 3.4), layout="constrained")
    losses, aucs = figure.subplots(1, 2)
    epochs = range(1, len(record.history) + 1)
    for axes, key, label in [
        (losses, "train_loss", "training objective"),
        (losses, "val_loss", "validation cross-entropy"),
        (aucs, "val_auc", "validation AUC"),
    ]:
        axes.plot(epochs, [scores[key] for scores in record.history], ".-", label=label)
    for axes in (losses, aucs):
        axes.axvline(record.best_epoch, color="grey", linestyle=":", label="epoch kept")
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=2)
    if record.tags["phantom"] == "true":
        figure.suptitle("Learning curves, on phantoms")
    return figure
