"""Which tokens lie in which of a crop's nine regions."""

from collections.abc import Sequence

import torch
from torch import Tensor


def token_regions(grid: int, row_cuts: Sequence[float], column_cuts: Sequence[float]) -> Tensor:
    """The region, 1 to 9 in reading order, that holds the centre of each token."""
    centres = (torch.arange(grid, dtype=torch.float64) + 0.5) / grid
    rows, columns = (
        torch.bucketize(centres, torch.tensor(cuts, dtype=torch.float64), right=True)
        for cuts in (row_cuts, column_cuts)
    )
    return (3 * rows[:, None] + columns[None, :] + 1).flatten()


def evenly_spaced_tokens(tokens: Tensor, count: int, grid: int) -> Tensor:
    """`count` of the tokens that cover the same area, in reading order.

    Each pick is the token that brings all the others nearest to a picked one. A plain stride
    through the list would often put every pick in the same few columns.
    """
    if count >= len(tokens):
        return tokens
    points = torch.stack([tokens // grid, tokens % grid], dim=1)
    distances = (points[:, None] - points[None]).square().sum(dim=2)
    nearest = torch.full((len(tokens),), 2 * grid**2)
    picks = []
    for _ in range(count):
        picks.append(int(torch.minimum(distances, nearest).sum(dim=1).argmin()))
        nearest = torch.minimum(nearest, distances[picks[-1]])
    return tokens[sorted(picks)]


def region_slices(
    region: int, size: int, row_cuts: Sequence[float], column_cuts: Sequence[float]
) -> tuple[slice, slice]:
    """A region's rows and columns of pixels."""
    rows, columns = (
        slice(*[round(size * cut) for cut in (0, *cuts, 1)][index : index + 2])
        for cuts, index in zip((row_cuts, column_cuts), divmod(region - 1, 3), strict=True)
    )
    return rows, columns
