"""Which knee a crop shows, and whether it is a photographic negative."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..imaging.pixels import resize
from ..sessions import small_session

SIZE = 64
NETWORK = Path(__file__).with_name("orientation.onnx")


@dataclass(frozen=True)
class Orientation:
    left: float
    """Log-odds that the fibula is on the image's right, as a left knee is displayed."""
    negative: float
    """Log-odds that bone is dark."""

    @property
    def is_knee(self) -> bool:
        """The polarity of a real knee is plain, at about 8 or more. That of a false box is not."""
        return abs(self.negative) > 4

    @property
    def side(self) -> str:
        return "L" if self.left > 0 else "R"

    @property
    def side_is_clear(self) -> bool:
        return abs(self.left) > 2


def read_orientation(crop: NDArray[np.uint8]) -> Orientation:
    """Ask about the crop, its mirror and their negatives, so that all four get one account."""
    small = resize(crop, SIZE, SIZE)
    views = np.stack([small, small[:, ::-1], 255 - small, 255 - small[:, ::-1]])
    left, negative = small_session(NETWORK).run(None, {"images": views})[0].T
    return Orientation(
        left=float(left @ [1, -1, 1, -1]) / 4, negative=float(negative @ [1, 1, -1, -1]) / 4
    )
