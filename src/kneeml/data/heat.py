"""Drawing heat over grey images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

HEIGHT = 240


def tinted(grey: NDArray[np.uint8], heat: NDArray[Any], peak: float) -> Image.Image:
    """Red to yellow where there is heat, and the image unchanged where there is none."""
    level = Image.fromarray((255 * heat / (peak or 1)).clip(0, 255).astype(np.uint8))
    colour = ImageOps.colorize(level, "#c00000", "#ffff40", "#ff6000")
    image = Image.composite(
        colour, Image.fromarray(grey).convert("RGB"), level.point(lambda v: 0.6 * v)
    )
    return image.resize((round(HEIGHT * image.width / image.height), HEIGHT))


def side_by_side(images: Sequence[Image.Image], gap: int = 2) -> Image.Image:
    row = Image.new("RGB", (sum(image.width + gap for image in images) - gap, HEIGHT), "white")
    left = 0
    for image in images:
        row.paste(image, (left, 0))
        left += image.width + gap
    return row
