"""The paper's kinds of position."""

import torch
from torch import Tensor, nn


def sinusoids(count: int, width: int) -> Tensor:
    angles = torch.arange(count)[:, None] / 10_000 ** (torch.arange(0, width, 2) / width)
    table: Tensor = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)
    return table


def fixed_table(kind: str, prefix: int, grid: int, width: int) -> Tensor:
    """What is added to the prefix tokens and then to each patch, where that is not learned."""
    if kind in ("sinusoidal", "learned"):
        return sinusoids(prefix + grid**2, width)
    table = torch.zeros(prefix + grid**2, width)
    if kind == "2d":
        half = sinusoids(grid, width // 2)
        table[prefix:] = torch.cat([half.repeat_interleave(grid, 0), half.repeat(grid, 1)], dim=1)
    return table


class RelativeBias(nn.Module):
    """For each head, a learned addition to attention by two tokens' offset. All layers share it."""

    def __init__(self, grid: int, heads: int, prefix: int) -> None:
        super().__init__()
        self.grid, self.prefix = grid, prefix
        self.table = nn.Embedding((2 * grid - 1) ** 2, heads)
        nn.init.normal_(self.table.weight, std=0.02)

    def forward(self, places: Tensor) -> Tensor:
        """From each token's place, (batch, tokens), to (batch, heads, all tokens, all tokens)."""
        rows, columns = (
            axis[:, :, None] - axis[:, None] + self.grid - 1
            for axis in (places // self.grid, places % self.grid)
        )
        bias = self.table(rows * (2 * self.grid - 1) + columns).permute(0, 3, 1, 2)
        return nn.functional.pad(bias, (self.prefix, 0, self.prefix, 0))
