"""Random changes to a whole batch at once, on its device."""

import math

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from kneeml.models.layers import full_precision, uniform
from kneeml.workspace.params.base import Augment


def augment(stacks: Tensor, params: Augment) -> Tensor:
    """Change stacks of shape (batch, slices, height, width), from 0 to 255, into 0 to 1.

    All slices of a stack move together. Nothing is mirrored: preprocessing fixed the sides.
    """
    batch, device = len(stacks), stacks.device
    # Half precision would round the sampling grid to whole pixels.
    with full_precision(stacks):
        angle = uniform(math.radians(params.rotation), batch, device=device)
        zoom = 1 + uniform(params.zoom, batch, device=device)
        x, y = uniform(2 * params.shift, 2, batch, device=device)
        cos, sin = zoom * angle.cos(), zoom * angle.sin()
        affine = torch.stack([cos, -sin, x, sin, cos, y], dim=1).view(batch, 2, 3)
        grid = affine_grid(affine, list(stacks.shape), align_corners=False)
        moved = grid_sample(stacks / 255, grid, padding_mode="border", align_corners=False)

        gamma, contrast, brightness = uniform(params.intensity, 3, batch, 1, 1, 1, device=device)
        curved = moved.pow_(gamma.exp())
        return curved.sub_(0.5).mul_(1 + contrast / 2).add_(0.5 + brightness / 4).clamp_(0, 1)
