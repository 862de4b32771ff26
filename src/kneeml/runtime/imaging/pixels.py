"""Resizing, windowing and hashing grey pixels."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..errors import Refusal

SAMPLED = 2**17
"""About how many pixels of a large image give its percentiles."""


def resize(pixels: NDArray[Any], height: int, width: int) -> NDArray[np.float32]:
    floats = np.ascontiguousarray(pixels, dtype=np.float32)
    if floats.shape == (height, width):
        return floats
    return np.asarray(Image.fromarray(floats).resize((width, height), Image.Resampling.BILINEAR))


def pad_edges(pixels: NDArray[Any], top: int, bottom: int, left: int, right: int) -> NDArray[Any]:
    """As `np.pad` in its edge mode, which takes longer to start than this does to finish."""
    end_row, end_column = top + pixels.shape[0], left + pixels.shape[1]
    padded = np.empty((end_row + bottom, end_column + right), pixels.dtype)
    rows = padded[top:end_row]
    rows[:, left:end_column] = pixels
    rows[:, :left], rows[:, end_column:] = pixels[:, :1], pixels[:, -1:]
    padded[:top], padded[end_row:] = rows[0], rows[-1]
    return padded


def luminance(colours: NDArray[Any]) -> NDArray[np.float32]:
    """From red, green and blue along the last axis."""
    return np.asarray(colours[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32))


def sample(pixels: NDArray[Any]) -> NDArray[Any]:
    return pixels.ravel()[:: pixels.size // SAMPLED | 1]


def refuse_unless_finite(pixels: NDArray[Any]) -> None:
    if not np.isfinite(pixels).all():
        raise Refusal("the image holds values that are not finite numbers")


def window(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """Stretch the 1st to the 99th percentile over 0 to 255, whatever the source's scale.

    The percentiles are symmetric, so a negative gives the negative of the same result.
    """
    refuse_unless_finite(pixels)
    values = sample(pixels).copy()
    low, high = _quantile(values, 0.01), _quantile(values, 0.99)
    if high <= low:
        raise Refusal("the image is blank")
    scaled = pixels - low
    scaled *= 255 / (high - low)
    return np.asarray(np.rint(scaled.clip(0, 255, out=scaled), out=scaled), dtype=np.uint8)


def _quantile(values: NDArray[Any], share: float) -> np.float32:
    """As `np.quantile`, whose several pivots rule out SIMD. It reorders `values`."""
    rank, fraction = divmod((len(values) - 1) * share, 1)
    values.partition(index := int(rank))
    step = values[index + 1 :].min() - values[index] if fraction else 0
    return np.float32(float(values[index]) + float(step) * fraction)


def digest(*arrays: NDArray[Any]) -> str:
    """A hash of decoded values, so that a copy in another file format is still a copy."""
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(str(array.shape).encode())
        hashed.update(np.ascontiguousarray(array, dtype=np.float32).data)
    return hashed.hexdigest()[:32]
