"""How an image must be turned to stand upright, with the patient's right on its left."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Turn:
    """The steps are taken in this order."""

    transpose: bool = False
    flip: bool = False
    """Top for bottom."""
    mirror: bool = False
    """Left for right."""

    def apply(self, pixels: NDArray[Any]) -> NDArray[Any]:
        pixels = pixels.T if self.transpose else pixels
        return pixels[:: -1 if self.flip else 1, :: -1 if self.mirror else 1]

    def back(self) -> "Turn":
        return Turn(True, flip=self.mirror, mirror=self.flip) if self.transpose else self
