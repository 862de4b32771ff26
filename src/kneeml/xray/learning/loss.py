"""The hybrid loss."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from kneeml.params.xray import Loss


def hybrid_loss(logits: Tensor, labels: Tensor, mixed: Tensor, params: Loss) -> Tensor:
    """Each sequence's loss: smoothed and times alpha if it is mixed, else plain and times beta."""
    plain = cross_entropy(logits, labels, reduction="none")
    if not params.hybrid:
        return plain
    smoothed = cross_entropy(logits, labels, reduction="none", label_smoothing=params.epsilon)
    return torch.where(mixed, params.alpha * smoothed, params.full_weight() * plain)
