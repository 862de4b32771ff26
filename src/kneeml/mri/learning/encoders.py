"""Networks that map volumes of shape (batch, slices, height, width) to one vector each."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from kneeml.params.mri import Network
from kneeml.training.attribution import enlarge, grad_cam
from kneeml.training.image_encoder import ImageEncoder

Norm = Callable[[int], nn.Module]


def create_encoder(params: Network, size: int, pretrained: bool) -> tuple["Volumes | Slices", int]:
    """The encoder, and the length of its vectors."""
    norm: Norm = nn.BatchNorm3d if params.norm == "batch" else partial(nn.GroupNorm, 4)
    if layers := {"resnet10_3d": _resnet10, "vgg16_3d": _vgg16}.get(params.encoder):
        return Volumes(layers(params.width, norm)), 8 * params.width
    images = ImageEncoder(params.encoder, params.weights if pretrained else None, size)
    return Slices(images), images.features


class Volumes(nn.Module):
    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, volumes: Tensor) -> Tensor:
        # Channels-last, which convolutions are fastest in, and which every later layer keeps.
        maps: Tensor = self.layers(volumes[..., None].permute(0, 4, 1, 2, 3))
        return maps.float().mean(dim=(2, 3, 4))

    def tapped(self) -> nn.Module:
        return self.layers

    def heat(self, maps: Tensor, gradients: Tensor, shape: tuple[int, ...]) -> Tensor:
        return enlarge(grad_cam(maps, gradients), shape)


class Slices(nn.Module):
    """A 2D network on each slice, and each feature's maximum over the slices."""

    def __init__(self, images: ImageEncoder) -> None:
        super().__init__()
        self.images = images

    def forward(self, volumes: Tensor) -> Tensor:
        features: Tensor = self.images(volumes.flatten(0, 1))
        return features.reshape(-1, volumes.shape[1], features.shape[1]).amax(dim=1)

    def tapped(self) -> nn.Module:
        return self.images.tap

    def heat(self, maps: Tensor, gradients: Tensor, shape: tuple[int, ...]) -> Tensor:
        return enlarge(self.images.heat(maps, gradients), shape[1:])


class _Convolution(nn.Conv3d):
    def forward(self, maps: Tensor) -> Tensor:
        if maps.is_cuda or maps.shape[2] > self.kernel_size[0]:
            return super().forward(maps)
        # On a CPU, torch's bf16 kernel gives wrong gradients for maps this shallow.
        with torch.autocast("cpu", enabled=False):
            return super().forward(maps.float())


class _Residual(nn.Module):
    def __init__(self, before: int, after: int, stride: int, norm: Norm) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_convolve(before, after, 3, stride, norm),
            nn.ReLU(inplace=True),
            *_convolve(after, after, 3, 1, norm),
        )
        self.shortcut = nn.Sequential(*_convolve(before, after, 1, stride, norm) * (stride > 1))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu(self.branch(maps) + self.shortcut(maps))


def _resnet10(width: int, norm: Norm) -> list[nn.Module]:
    stem = [*_convolve(1, width, 7, (1, 2, 2), norm), nn.ReLU(inplace=True), nn.MaxPool3d(3, 2, 1)]
    steps = [(1, 1, 1), (1, 2, 2), (2, 4, 2), (4, 8, 2)]
    return stem + [_Residual(a * width, b * width, stride, norm) for a, b, stride in steps]


def _vgg16(width: int, norm: Norm) -> list[nn.Module]:
    layers: list[nn.Module] = []
    before = 1
    for factor, repeats in [(1, 2), (2, 2), (4, 3), (8, 3), (8, 3)]:
        if layers:
            layers.append(nn.MaxPool3d(3, 2, 1))
        for _ in range(repeats):
            layers += [*_convolve(before, factor * width, 3, 1, norm), nn.ReLU(inplace=True)]
            before = factor * width
    return layers


def _convolve(before: int, after: int, kernel: int, stride: Any, norm: Norm) -> list[nn.Module]:
    return [_Convolution(before, after, kernel, stride, kernel // 2, bias=False), norm(after)]
