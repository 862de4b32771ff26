"""Random changes that imitate other hospitals: their scanners, processing and framing."""

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, conv2d, grid_sample, interpolate, pad

from kneeml.models.layers import full_precision, uniform
from kneeml.runtime.xray.geometry import JOINT_LINE
from kneeml.workspace.params.xray import FilmAugment

TONE_KNOTS, SHADING_KNOTS, BLUR_RADIUS = 6, 4, 6
STRIP_TOP, STRIP_BOTTOM = 0.47, 0.29
"""The largest shares of a crop that a strip lacks. The joint is never cut."""


def random_mirror(images: Tensor, chance: float, exchanges: bool = False) -> tuple[Tensor, Tensor]:
    """Crops of shape (batch, 1, size, size), and which of them have been mirrored.

    A batch whose knees will exchange regions is mirrored as a whole or not at all. Otherwise one
    knee's medial region would take the place of another's lateral one.
    """
    if not chance:
        return images, images.new_zeros(len(images), dtype=torch.bool)
    mirrored = _bernoulli(images[:1] if exchanges else images, chance)
    return torch.where(mirrored, images.flip(3), images), mirrored.flatten().expand(len(images))


def augment_films(images: Tensor, params: FilmAugment, views: int = 1) -> Tensor:
    """Change such crops, from 0 to 255, into so many batches of views. It mirrors none."""
    images = images.float()
    with full_precision(images):
        images = images.repeat(views, 1, 1, 1)
        if params.aspect or params.strips:
            images = _random_aspect_and_strip(images, params.aspect, params.strips)
        if params.sharpness:
            images = _random_sharpness(images, params.sharpness)
        if params.tone:
            images = _random_tone(images, params.tone)
        if params.noise:
            level = 255 * params.noise * _rand_per_image(images) ** 2
            images = images + level * torch.randn_like(images)
        if params.compression:
            images = _random_compression(images, params.compression)
    return images.clamp(0, 255)


def _rand_per_image(images: Tensor) -> Tensor:
    return torch.rand(len(images), 1, 1, 1, device=images.device)


def _bernoulli(images: Tensor, chance: float) -> Tensor:
    return _rand_per_image(images) < chance


def _random_aspect_and_strip(images: Tensor, aspect: float, strips: float) -> Tensor:
    """Stretch or squash about the joint line, and draw out a strip's edges as cropping does."""
    identity = torch.eye(2, 3, device=images.device).expand(len(images), 2, 3)
    across, down = affine_grid(identity, list(images.shape), align_corners=False).unbind(3)
    joint = 2 * JOINT_LINE - 1
    stretch = (aspect * (_rand_per_image(images) - _rand_per_image(images))).exp()[:, 0]
    is_strip = _bernoulli(images, strips)
    top = -1 + 2 * STRIP_TOP * _rand_per_image(images) * is_strip
    bottom = 1 - 2 * STRIP_BOTTOM * _rand_per_image(images) * is_strip
    down = (joint + (down - joint) * stretch).clamp(top[:, 0], bottom[:, 0])
    grid = torch.stack([across, down], dim=3)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)


def _random_sharpness(images: Tensor, amount: float) -> Tensor:
    """Unsharp masking with a random radius. A negative strength blurs."""
    offsets = torch.arange(-BLUR_RADIUS, BLUR_RADIUS + 1, device=images.device)
    signed = uniform(amount, len(images), 1, 1, 1, device=images.device)
    widest = torch.where(signed < 0, 1.0, 2.5)
    kernels = (-((offsets / (0.5 + widest * _rand_per_image(images))) ** 2) / 2).exp()
    kernels = kernels / kernels.sum(dim=3, keepdim=True)
    blurred = pad(images.transpose(0, 1), [BLUR_RADIUS] * 4, mode="replicate")
    for kernel in (kernels, kernels.mT):
        blurred = conv2d(blurred, kernel, groups=len(images))
    strength = torch.where(signed < 0, signed, 2 * signed)
    return images + strength * (images - blurred.transpose(0, 1))


def _random_tone(images: Tensor, amount: float) -> Tensor:
    """A random rising curve of grey levels, then smooth shading across the image."""
    batch, device = len(images), images.device
    rises = uniform(amount, batch, TONE_KNOTS, device=device).exp()
    curve = pad(rises.cumsum(dim=1), (1, 0)) / rises.sum(dim=1, keepdim=True)
    place = images.flatten(1).clamp(0, 255) / 255 * TONE_KNOTS
    below = place.long().clamp(max=TONE_KNOTS - 1)
    toned = curve.gather(1, below).lerp(curve.gather(1, below + 1), place - below)
    knots = uniform(amount / 4, batch, 1, SHADING_KNOTS, SHADING_KNOTS, device=device)
    shading = interpolate(knots, images.shape[2:], mode="bicubic").exp()
    shaded = toned.view_as(images) * shading
    return 255 * shaded / shaded.amax(dim=(1, 2, 3), keepdim=True).clamp(min=1)


def _random_compression(images: Tensor, chance: float) -> Tensor:
    """Round the cosine transform of each 8 x 8 block, as JPEG does, down to quality 25."""
    height, width = images.shape[2:]
    steps = torch.arange(8, device=images.device)
    basis = torch.cos((2 * steps + 1) * steps[:, None] * torch.pi / 16) / 2
    basis = basis * torch.where(steps == 0, 0.5**0.5, 1.0)[:, None]
    padded = pad(images, (0, -width % 8, 0, -height % 8), mode="replicate")
    blocks = padded.unfold(2, 8, 8).unfold(3, 8, 8)
    coarseness = 0.1 + 2 * _rand_per_image(images)[..., None, None]
    table = coarseness * (10 + 0.9 * (steps + steps[:, None]) ** 2).clamp(max=110)
    rounded = basis.T @ ((basis @ blocks @ basis.T / table).round() * table) @ basis
    compressed = rounded.transpose(3, 4).reshape(padded.shape)[..., :height, :width]
    return torch.where(_bernoulli(images, chance), compressed, images)
