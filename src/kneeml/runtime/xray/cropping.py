"""Cutting a frame out of a film."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Refusal
from ..imaging.pixels import pad_edges, resize, window
from ..imaging.radiograph import Radiograph
from .geometry import Box

SURROUNDINGS = 1.4, 1.7
"""The part of a film that is looked at around a knee, in frames across and down."""


def whole(film: Radiograph) -> Box:
    return Box(0, 0, film.stored.shape[1], film.stored.shape[0])


def share_inside(film: Radiograph, frame: Box) -> float:
    return frame.shared_area(whole(film)) / (frame.width * frame.height)


def cut(film: Radiograph, frame: Box, size: int) -> NDArray[np.uint8]:
    """The frame at `size` pixels, windowed by itself. Beyond the film, its edge is drawn out."""
    if share_inside(film, frame) < 0.2:
        raise Refusal("the box lies mostly outside the image")
    x1, y1, x2, y2 = map(round, frame)
    part = film.stored[max(y1, 0) : y2, max(x1, 0) : x2]
    before = np.maximum([-y1 / (y2 - y1), -x1 / (x2 - x1)], 0)
    extent = np.divide(part.shape, [y2 - y1, x2 - x1])
    start, end = (np.rint(size * share).astype(int) for share in (before, before + extent))
    # Averaging blocks first saves converting every pixel of a large film.
    reduced = _block_means(part, max(min(x2 - x1, y2 - y1) // (2 * size), 1))
    inside = window(resize(film.to_grey(reduced), *(end - start)))
    return pad_edges(inside, start[0], size - end[0], start[1], size - end[1])


def surroundings(film: Radiograph, frame: Box, size: int) -> tuple[NDArray[np.float32], Box]:
    """The film around the frame, fine enough for a crop of `size` pixels, and the box of that."""
    around = Box.around(*frame.centre, *np.multiply(SURROUNDINGS, [frame.width, frame.height]))
    return grey_part(film, around, max(int(min(frame.width, frame.height)) // (2 * size), 1))


def grey_part(film: Radiograph, frame: Box, block: int) -> tuple[NDArray[np.float32], Box]:
    """The means of the film's blocks of pixels within the frame, and the box that they cover."""
    x1, y1, x2, y2 = (max(round(edge), 0) for edge in frame)
    means = film.to_grey(_block_means(film.stored[y1:y2, x1:x2], block))
    return means, Box(x1, y1, x1 + block * means.shape[1], y1 + block * means.shape[0])


def _block_means(pixels: NDArray[Any], block: int) -> NDArray[np.float32]:
    if block == 1:
        return np.asarray(pixels, np.float32)
    for _ in range(2):
        whole_blocks = len(pixels) // block * block
        total = pixels[:whole_blocks:block].astype(np.float32)
        for offset in range(1, block):
            total += pixels[offset:whole_blocks:block]
        pixels = total.T
    return np.asarray(pixels / np.float32(block**2))
