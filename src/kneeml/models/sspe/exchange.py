"""Key-patch exchange: new sequences from one knee's context and two knees' key regions."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from kneeml.models.sspe.network import SspeVit
from kneeml.workspace.params.xray import Exchange


@dataclass(frozen=True)
class Sequences:
    """For each sequence, which image of the batch gives its context and each key region."""

    target: Tensor
    first: Tensor
    second: Tensor
    weight: Tensor
    """Sums to 1 over each target's sequences, so that every target counts equally."""

    def distinct(self) -> "Sequences":
        """The same loss from fewer passes. To count them, a GPU would have to wait for the host."""
        counts = self.weight > 0
        rows = torch.stack([self.target, self.first, self.second])[:, counts]
        rows, inverse = rows.unique(dim=1, return_inverse=True)
        return Sequences(rows[0], rows[1], rows[2], inverse.bincount(self.weight[counts]))


class Exchanged(NamedTuple):
    """The network's answers to a batch's exchanged sequences, a row for each."""

    logits: Tensor
    labels: Tensor
    """The higher of the two key regions' labels."""
    mixed: Tensor
    """Whether those two differ."""
    weight: Tensor
    """Sums to 1 over the batch."""


def pass_exchanged(
    network: SspeVit, images: Tensor, labels: Tensor, params: Exchange, fixed_shapes: bool = False
) -> Exchanged:
    return classify_exchanged(network, network.tokenise(images), labels, params, fixed_shapes)[0]


def classify_exchanged(
    network: SspeVit,
    tokens: tuple[Tensor, Tensor, Tensor],
    labels: Tensor,
    params: Exchange,
    fixed_shapes: bool,
) -> tuple[Exchanged, Sequences]:
    key, context, places = tokens
    drawn = draw_sequences(labels, params)
    drawn = drawn if fixed_shapes else drawn.distinct()
    in_first_region = (network.key_region == network.params.key_regions[0])[:, None]
    keys = torch.where(
        in_first_region, key.index_select(0, drawn.first), key.index_select(0, drawn.second)
    )
    logits = network.classify(keys, context.index_select(0, drawn.target), places[drawn.target])
    first, second = labels[drawn.first], labels[drawn.second]
    weight = drawn.weight / len(labels)
    return Exchanged(logits, first.maximum(second), first != second, weight), drawn


def draw_sequences(labels: Tensor, params: Exchange) -> Sequences:
    """Draw each target's candidates from the rest of its batch, and sample their sequences.

    The number of rows depends on the batch's size alone, so some repeat or weigh nothing.
    """
    batch, device = len(labels), labels.device
    images, ones = torch.arange(batch, device=device), torch.ones(batch, device=device)
    count, slots = min(params.candidates, batch - 1), math.ceil(params.share * batch)
    if count == 0 or slots == 0:
        return Sequences(images, images, images, ones)

    order = torch.rand(batch, device=device).argsort()
    target = order[:slots, None]
    eligible = target != images
    if params.different_grades:
        eligible &= labels[target] != labels
    # Rounding up gave a few slots too many.
    eligible &= torch.rand(slots, 1, device=device) < params.share * batch / slots
    ranked = (torch.rand(slots, batch, device=device) + eligible).topk(count).indices
    is_eligible = eligible.gather(1, ranked)
    # A target with no candidate exchanges with itself, which leaves it as it is.
    candidate = torch.where(is_eligible, ranked, target)[..., None]
    share = (is_eligible | ~is_eligible.any(dim=1, keepdim=True)).float()
    share = share / share.sum(dim=1, keepdim=True) / params.sequences

    # Bit 0 of a variant takes the first key region from the candidate, bit 1 the second.
    if params.sequences == 4:
        # Each candidate's four include the untouched target, which is passed once for them all.
        variants = torch.arange(1, 4, device=device).expand(slots, count, 3)
        alone, alone_weight = order, torch.cat([ones[:slots] / 4, ones[slots:]])
    else:
        variants = torch.rand(slots, count, 4, device=device).argsort()[..., : params.sequences]
        alone, alone_weight = order[slots:], ones[slots:]
    unchanged = target[..., None].expand_as(variants)
    regions = [torch.where(variants & bit > 0, candidate, unchanged) for bit in (1, 2)]
    context, first, second = (torch.cat([part.flatten(), alone]) for part in (unchanged, *regions))
    weight = torch.cat([share[..., None].expand_as(variants).flatten(), alone_weight])
    return Sequences(context, first, second, weight)
