"""The layers of the paper's 3D ResNet-10 and 3D VGG16."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv3d, max_pool2d, max_pool3d, pad

GROUPS = 4


def channels_last(maps: Tensor) -> Tensor:
    """Move the last axis to the channels' place, and leave memory as convolutions like it."""
    return maps.movedim(-1, 1)


class Stem(nn.Module):
    """A 7 x 7 x 7 convolution, a norm, a ReLU and a 3 x 3 x 3 maximum, computed slice by slice.

    A slice's seven neighbours are its channels. 3D kernels are slow on one channel.
    """

    def __init__(self, width: int, norm: str) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(7, width, 7, 2, 3, bias=False)
        self.norm = nn.BatchNorm2d(width) if norm == "batch" else nn.GroupNorm(GROUPS, width)

    def forward(self, volumes: Tensor) -> Tensor:
        depth, padded = volumes.shape[2], pad(volumes[:, 0], (0, 0, 0, 0, 3, 3))
        neighbours = torch.stack([padded[:, first : first + depth] for first in range(7)], dim=-1)
        planes = self.convolution(channels_last(neighbours.flatten(0, 1)))
        if isinstance(self.norm, nn.GroupNorm):
            planes = self.norm(_stacked(planes, depth)).transpose(1, 2).flatten(0, 1)
        else:
            planes = self.norm(planes)
        # A ReLU and a maximum commute. Training is faster with it last, and int8 needs it first.
        pooled = _stacked(max_pool2d(planes if self.training else planes.relu_(), 3, 2, 1), depth)
        maps = max_pool3d(pooled, (3, 1, 1), (2, 1, 1), (1, 0, 0))
        return maps.relu() if self.training else maps


def _stacked(planes: Tensor, depth: int) -> Tensor:
    return channels_last(planes.movedim(1, -1).unflatten(0, (-1, depth)))


class _Convolution(nn.Conv3d):
    def forward(self, maps: Tensor) -> Tensor:
        if maps.is_cuda or not self.training or min(maps.shape[2:]) > self.kernel_size[0]:
            return super().forward(maps)
        # On a CPU, torch's bf16 kernel gives wrong gradients when it pads maps this small itself.
        return conv3d(pad(maps, [self.kernel_size[0] // 2] * 6), self.weight, None, self.stride)


class _Residual(nn.Module):
    def __init__(self, before: int, after: int, stride: int, norm: str) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_convolve(before, after, 3, stride, norm),
            nn.ReLU(inplace=True),
            *_convolve(after, after, 3, 1, norm),
        )
        self.shortcut = nn.Sequential(*_convolve(before, after, 1, stride, norm) * (stride > 1))

    def forward(self, maps: Tensor) -> Tensor:
        return torch.relu(self.branch(maps) + self.shortcut(maps))


def resnet10(width: int, norm: str) -> list[nn.Module]:
    steps = [(1, 1, 1), (1, 2, 2), (2, 4, 2), (4, 8, 2)]
    return [Stem(width, norm), *(_Residual(a * width, b * width, s, norm) for a, b, s in steps)]


def vgg16(width: int, norm: str) -> list[nn.Module]:
    layers: list[nn.Module] = []
    before = 1
    for factor, repeats in [(1, 2), (2, 2), (4, 3), (8, 3), (8, 3)]:
        if layers:
            layers.append(nn.MaxPool3d(3, 2, 1))
        for _ in range(repeats):
            layers += [*_convolve(before, factor * width, 3, 1, norm), nn.ReLU(inplace=True)]
            before = factor * width
    return layers


def _convolve(before: int, after: int, kernel: int, stride: int, norm: str) -> list[nn.Module]:
    convolution = _Convolution(before, after, kernel, stride, kernel // 2, bias=False)
    convolution.weight.data = convolution.weight.data.to(memory_format=torch.channels_last_3d)
    return [convolution, nn.BatchNorm3d(after) if norm == "batch" else nn.GroupNorm(GROUPS, after)]
