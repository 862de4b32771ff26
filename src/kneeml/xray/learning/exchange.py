"""Key-patch exchange: new sequences from one knee's context and two knees' key regions."""

from dataclasses import dataclass

import torch
from torch import Tensor

from kneeml.params.xray import Exchange


@dataclass(frozen=True)
class Sequences:
    """For each sequence, which image of the batch gives its context and each key region."""

    target: Tensor
    first: Tensor
    second: Tensor
    weight: Tensor
    """Sums to 1 over each target's sequences, so that every target counts equally."""

    def key_tokens(self, key: Tensor, in_first_region: Tensor) -> Tensor:
        first, second = key.index_select(0, self.first), key.index_select(0, self.second)
        return torch.where(in_first_region[:, None], first, second)

    def labels(self, labels: Tensor) -> Tensor:
        return torch.maximum(labels[self.first], labels[self.second])

    def mixed(self, labels: Tensor) -> Tensor:
        return labels[self.first] != labels[self.second]


def draw_sequences(labels: Tensor, params: Exchange) -> Sequences:
    """Draw each target's candidates from the rest of its batch, and sample their sequences."""
    batch, device = len(labels), labels.device
    images = torch.arange(batch, device=device)
    count = min(params.candidates, batch - 1)
    if count == 0:
        return Sequences(images, images, images, torch.ones(batch, device=device))

    eligible = images[:, None] != images
    if params.different_grades:
        eligible &= labels[:, None] != labels
    eligible &= torch.rand(batch, 1, device=device) < params.share
    ranked = (torch.rand(batch, batch, device=device) + eligible).topk(count).indices
    target, rank = eligible.gather(1, ranked).nonzero(as_tuple=True)
    candidate = ranked[target, rank]

    # Bit 0 of a variant takes the first key region from the candidate, bit 1 the second.
    variants = torch.rand(len(target), 4, device=device).argsort(dim=1)[:, : params.sequences]
    first = torch.where(variants & 1 > 0, candidate[:, None], target[:, None])
    second = torch.where(variants & 2 > 0, candidate[:, None], target[:, None])

    alone = images[~eligible.any(dim=1)]
    target = torch.cat([target.repeat_interleave(params.sequences), alone])
    return Sequences(
        target=target,
        first=torch.cat([first.flatten(), alone]),
        second=torch.cat([second.flatten(), alone]),
        weight=1 / target.bincount()[target],
    )
