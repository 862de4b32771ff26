"""An epoch's scores on validation data, and the choice of the epoch to keep."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torchmetrics.functional.classification import binary_auroc

Scores = dict[str, float]


def loss_and_auc(logits: Tensor, labels: Tensor) -> tuple[float, float]:
    """Of the cases that have the label. The AUC is the mean over the classes that they hold."""
    logits, labels = logits[labels >= 0], labels[labels >= 0]
    probabilities = logits.double().softmax(dim=1)
    aucs = [binary_auroc(probabilities[:, n], (labels == n).long()) for n in labels.unique()]
    return cross_entropy(logits, labels).item(), torch.stack(aucs).mean().item()


def quadratic_kappa(logits: Tensor, labels: Tensor, median: bool) -> float:
    """Of the classes that a package would call, which is calibrated on these cases."""
    # `python -m kneeml.doctor` trains on machines that have neither scikit-learn nor SciPy.
    from sklearn.metrics import cohen_kappa_score

    from kneeml.evaluation.calibration import Calibrated

    truth, classes = labels.numpy(), range(logits.shape[1])
    called = Calibrated.fit(logits.double().numpy(), truth, median).called
    return float(cohen_kappa_score(truth, called, labels=list(classes), weights="quadratic"))


def best_epoch(history: list[Scores], start: Scores) -> int:
    """Counted from 1. It is 0 if the first weights were scored, as `start`, and none beats them."""
    ranks = {
        epoch: (scores["val_auc"], -scores["val_loss"])
        for epoch, scores in enumerate(history, start=1)
        if not start or _beats(scores, start)
    }
    return max(ranks, key=ranks.__getitem__, default=0)


def _beats(scores: Scores, start: Scores) -> bool:
    # A mean AUC can rise while the called grades get worse.
    agrees = scores.get("val_kappa", 0) >= start.get("val_kappa", 0)
    return agrees and scores["val_auc"] > start["val_auc"]
