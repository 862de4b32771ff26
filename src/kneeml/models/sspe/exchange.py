"""Key-patch exchange: new sequences from one knee's context and two knees' key regions."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from kneeml.models.sspe.network import SspeVit
from kneeml.params.xray import Exchange


@dataclass(frozen=True)
class Sequences:
    """For each sequence, which image of the batch gives its context and each key region."""

    target: Tensor
    first: Tensor
    second: Tensor
    weight: Tensor
    """Sums to 1 over each target's sequences, so that every target counts equally."""


class Exchanged(NamedTuple):
    """The network's answers to a batch's exchanged sequences, a row for each."""

    logits: Tensor
    labels: Tensor
    """The higher of the two key regions' labels."""
    mixed: Tensor
    """Whether those two differ."""
    weight: Tensor
    """Sums to 1 over the batch."""


def pass_exchanged(network: SspeVit, images: Tensor, labels: Tensor, params: Exchange) -> Exchanged:
    key, context, places = network.tokenise(images)
    drawn = draw_sequences(labels, params)
    in_first_region = (network.key_region == network.params.key_regions[0])[:, None]
    keys = torch.where(
        in_first_region, key.index_select(0, drawn.first), key.index_select(0, drawn.second)
    )
    logits = network.classify(keys, context.index_select(0, drawn.target), places[drawn.target])
    first, second = labels[drawn.first], labels[drawn.second]
    return Exchanged(logits, first.maximum(second), first != second, drawn.weight / len(labels))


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
    first, second = (torch.cat([region.flatten(), alone]) for region in (first, second))
    # Each candidate's four include the untouched target. It is passed once, and weighs more.
    distinct, repeats = torch.stack([target, first, second]).unique(dim=1, return_counts=True)
    return Sequences(
        distinct[0], distinct[1], distinct[2], repeats / target.bincount()[distinct[0]]
    )
