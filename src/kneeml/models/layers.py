"""Tensor operations that both tasks' networks use."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy


def standardise(images: Tensor) -> Tensor:
    """Give each image or volume along the first axis a mean of 0 and a deviation of 1."""
    axes = tuple(range(1, images.ndim))
    centred = images.float() - images.float().mean(dim=axes, keepdim=True)
    return centred / (centred.square().mean(dim=axes, keepdim=True) + 1e-6).sqrt()


def loss_where_given(logits: Tensor, labels: Tensor) -> Tensor:
    """Each case's cross-entropy, which is 0 for a label of -1."""
    return cross_entropy(logits, labels, ignore_index=-1, reduction="none")


def full_precision(images: Tensor) -> torch.autocast:
    return torch.autocast("cuda" if images.is_cuda else "cpu", enabled=False)


def uniform(limit: float, *shape: int, device: torch.device) -> Tensor:
    """Random numbers between -limit and limit."""
    return (torch.rand(shape, device=device) * 2 - 1) * limit


def freeze_batch_norm(network: nn.Module) -> None:
    """Keep the statistics of thousands of knees.

    In a small batch a rare severe knee sets them itself, and is then graded too low when served.
    """
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eval()


def conv_layers(*shapes: tuple[int, int, int]) -> list[nn.Module]:
    """A 3 x 3 convolution, batch norm and ReLU for each of: channels in, channels out, stride."""
    layers: list[nn.Module] = []
    for before, after, stride in shapes:
        convolution = nn.Conv2d(before, after, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU()]
    return layers
