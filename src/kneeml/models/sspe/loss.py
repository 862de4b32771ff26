"""The hybrid loss, and the terms beside it."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from kneeml.models.sspe.exchange import Exchanged
from kneeml.workspace.params.xray import Loss


def hybrid_loss(batch: Exchanged, params: Loss) -> Tensor:
    """A mixed sequence's loss is smoothed and times alpha. Any other's is plain and times beta."""
    logits, labels, mixed, weight = batch
    labels = ordinal_targets(labels, logits.shape[1], params)
    losses = cross_entropy(logits, labels, reduction="none")
    if params.hybrid:
        smoothed = cross_entropy(logits, labels, reduction="none", label_smoothing=params.epsilon)
        losses = torch.where(mixed, params.alpha * smoothed, params.full_weight() * losses)
    return (losses * weight).sum()


def ordinal_targets(labels: Tensor, classes: int, params: Loss) -> Tensor:
    """Grades are ordered, and readers confuse neighbours. So a label can spread over those."""
    if not params.spread:
        return labels
    distances = torch.arange(classes, device=labels.device) - labels[:, None]
    return (-((distances / params.spread) ** 2) / 2).softmax(dim=1)


def consistency_loss(first: Tensor, second: Tensor) -> Tensor:
    """The earth mover's distance, in classes, between the answers for two views of each knee.

    It is about the share of knees whose called class differs between the two.
    """
    apart = (first.float().softmax(dim=1) - second.float().softmax(dim=1)).cumsum(dim=1)
    return apart.abs().sum(dim=1).mean()
