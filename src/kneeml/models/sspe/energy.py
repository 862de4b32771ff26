"""Energy normalisation, after Philipsen et al. (IEEE Trans Med Imaging 34:1965, 2015).

Scanners and their processing differ in how strong fine detail is beside coarse shading. So
each scale of detail is given one strength. The finest, where noise and JPEG's blocks lie, is lost.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from kneeml.models.layers import full_precision, standardise
from kneeml.workspace.params.xray import Network

BLURS = (1.2 / 224, 2.4 / 224, 4.8 / 224)
"""The deviations of the Gaussians that part the scales, as shares of the crop's width."""
STRENGTHS = (0.12, 0.18, 1.0)
"""Of the scales, finest first. They are about those of the median OAI knee."""
MARGINS = (0.2, 0.125)
"""Shares of the rows and columns at each end that are not measured: they hold skin and markers."""


class EnergyNormalisation(nn.Module):
    """For grey images of one shape, on any intensity scale. It gives them standardised."""

    down: Tensor
    across: Tensor
    strengths: Tensor

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        top, left = round(MARGINS[0] * rows), round(MARGINS[1] * columns)
        self.centre = (..., slice(top, rows - top), slice(left, columns - left))
        deviations = columns * torch.tensor(BLURS)[:, None, None]
        for name, value in {
            "down": _blurring(rows, deviations),
            "across": _blurring(columns, deviations).mT.contiguous(),
            "strengths": torch.tensor(STRENGTHS)[:, None, None],
        }.items():
            self.register_buffer(name, value, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        with full_precision(images):
            blurred = self.down @ standardise(images)[:, None] @ self.across
            scales = torch.cat([blurred[:, :-1] - blurred[:, 1:], blurred[:, -1:]], dim=1)
            energies = scales[self.centre].square().mean(dim=(2, 3), keepdim=True)
            return standardise((scales * (self.strengths / (energies + 1e-6).sqrt())).sum(dim=1))


def create_normalisation(params: Network, rows: slice, size: int) -> Callable[[Tensor], Tensor]:
    """For these rows of a crop."""
    if params.normalise_energy:
        return EnergyNormalisation(rows.stop - rows.start, size)
    return standardise


def _blurring(count: int, deviations: Tensor) -> Tensor:
    """A matrix for each deviation. Near an edge, it weighs only the pixels that there are."""
    places = torch.arange(count)
    weights = (-(((places[:, None] - places) / deviations) ** 2) / 2).softmax(dim=2)
    return weights * (weights > 1e-8)  # A CPU multiplies denormal numbers very slowly.
