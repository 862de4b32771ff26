"""The hybrid loss."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from kneeml.models.sspe.exchange import Exchanged
from kneeml.params.xray import Loss


def hybrid_loss(batch: Exchanged, params: Loss) -> Tensor:
    """A mixed sequence's loss is smoothed and times alpha. Any other's is plain and times beta."""
    logits, labels, mixed, weight = batch
    losses = cross_entropy(logits, labels, reduction="none")
    if params.hybrid:
        smoothed = cross_entropy(logits, labels, reduction="none", label_smoothing=params.epsilon)
        losses = torch.where(mixed, params.alpha * smoothed, params.full_weight() * losses)
    return (losses * weight).sum()
