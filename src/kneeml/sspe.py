"""SSPE, exchange and the hybrid loss, for your own loop. See docs/reference/python.md."""

from collections.abc import Sequence
from typing import Any, Literal, TypeVar

from pydantic import ValidationError
from torch import Tensor

from kneeml.errors import KneemlError
from kneeml.models.sspe import loss
from kneeml.models.sspe.backbone import create_vit
from kneeml.models.sspe.exchange import Exchanged, pass_exchanged
from kneeml.models.sspe.network import SspeVit
from kneeml.workspace.params.base import Section
from kneeml.workspace.params.load import explain_faults
from kneeml.workspace.params.xray import Exchange, Loss, Network

__all__ = ["Exchanged", "exchange", "hybrid_loss", "sspe_vit"]
S = TypeVar("S", bound=Section)


def sspe_vit(
    backbone: str,
    weights: str | None = None,
    *,
    size: int = 224,
    classes: int = 2,
    key_regions: Sequence[int] = (4, 6),
    context_tokens: int | None = None,
    shuffle: bool = True,
    head: Literal["class", "class_and_key"] = "class_and_key",
) -> SspeVit:
    """A module from grey crops of shape (batch, size, size) to logits. Training mode shuffles."""
    params = _checked(
        Network,
        key_regions=list(key_regions),
        context_tokens=context_tokens,
        shuffle=shuffle,
        head=head,
    )
    return SspeVit(create_vit(backbone, weights, size), params, classes)


def exchange(
    network: SspeVit, images: Tensor, labels: Tensor, *, candidates: int = 2, sequences: int = 4
) -> Exchanged:
    """Swap key regions between a batch's knees, and pass the sequences through the network.

    `labels` are class numbers, from the mildest class up.
    """
    if len(network.params.key_regions) != 2:
        raise KneemlError("Exchange needs a network with exactly two key_regions.")
    params = _checked(Exchange, candidates=candidates, sequences=sequences)
    return pass_exchanged(network, images, labels, params)


def hybrid_loss(
    batch: Exchanged, *, epsilon: float = 0.2, alpha: float = 0.3, beta: float | None = None
) -> Tensor:
    """The batch's mean loss. `beta` is 1 - `alpha` unless given."""
    return loss.hybrid_loss(batch, _checked(Loss, epsilon=epsilon, alpha=alpha, beta=beta))


def _checked(kind: type[S], **values: Any) -> S:
    try:
        return kind(**values)
    except ValidationError as error:
        raise KneemlError("; ".join(explain_faults(error))) from None
