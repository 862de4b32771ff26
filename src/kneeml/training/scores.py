"""An epoch's scores on validation data, and the choice of the epoch to keep."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from kneeml.evaluation.criterion import Criterion
from kneeml.evaluation.metrics import auc, kappa

Scores = dict[str, float]


def validation_scores(
    each: Sequence[Tensor], labels: Tensor, criterion: Criterion, median: bool
) -> Scores:
    """From each target's logits and labels. Each score is a mean over the targets."""
    # All cases, and then each site's.
    weights = np.vstack([np.ones(len(labels), bool), criterion.groups]).astype(int)
    losses, aucs, kappas = [], [], []
    for number, (logits, y_true) in enumerate(zip(each, labels.T, strict=True)):
        logits, given = logits[y_true >= 0].double(), weights[:, (y_true >= 0).numpy()]
        truth = (y_true := y_true[y_true >= 0]).numpy()
        if number and len(set(truth)) < 2:
            continue
        losses.append(cross_entropy(logits, y_true).item())
        aucs.append(auc(truth, logits.softmax(dim=1).numpy(), given))
        if criterion.figure == "kappa":
            # It loads SciPy, without which `python -m kneeml.doctor` trains two classes.
            from kneeml.evaluation.calibration import Calibrated

            # The package is calibrated on these cases too, so it would call these grades.
            fit = Calibrated.fit_further if number else partial(Calibrated.fit, median=median)
            kappas.append(kappa(truth, fit(logits.numpy(), truth).called, given))
    figures = {
        figure: np.ma.masked_invalid(values).mean(axis=0)
        for figure, values in {"auc": aucs, "kappa": kappas}.items()
        if values
    }
    return {
        "val_loss": float(np.mean(losses)),
        **{f"val_{figure}": float(values[0]) for figure, values in figures.items()},
        f"val_{criterion.name}": float(figures[criterion.figure][1:].min()),
    }


def rank(scores: Scores, chosen_by: str) -> tuple[float, float]:
    """On few cases kappa takes few values, and the AUC of all cases breaks its ties."""
    return round(scores[f"val_{chosen_by}"], 9), round(scores["val_auc"], 9)


def best_epoch(history: list[Scores], start: Scores, chosen_by: str) -> int:
    """Counted from 1. It is 0 if the first weights were scored, as `start`, and none beats them."""
    ranks = {
        epoch: (*rank(scores, chosen_by), -scores["val_loss"])
        for epoch, scores in enumerate(history, start=1)
        if not start or rank(scores, chosen_by) > rank(start, chosen_by)
    }
    return max(ranks, key=ranks.__getitem__, default=0)
