"""Test-time views. A ViT's score depends on where its patches' borders fall; a mean does less."""

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

SPAN = 1 / 16
"""Of the image, which is about one patch."""


def shifted(array: NDArray[np.uint8], down: int, across: int) -> NDArray[np.uint8]:
    """Each plane moved by whole pixels, with its edge drawn out."""
    rows, columns = (
        np.clip(np.arange(size) - shift, 0, size - 1)
        for size, shift in zip(array.shape[-2:], (down, across), strict=True)
    )
    return array[..., rows[:, None], columns]


def views_of(array: NDArray[np.uint8], count: int) -> NDArray[np.uint8]:
    """The array and shifted copies: an odd number, each in its own row and column of the span."""
    if count == 1:
        return array[None]
    steps, half = np.arange(count) - count // 2, count // 2
    down, across = steps, (2 * steps + half) % count - half
    pixels = np.rint(np.c_[down, across] * SPAN * array.shape[-1] / count).astype(int)
    return np.stack([shifted(array, *shift) for shift in pixels])


def run_views(
    session: InferenceSession, array: NDArray[np.uint8], count: int
) -> list[NDArray[np.float64]]:
    """Each output's mean. One case at a time, so that no answer depends on its neighbours."""
    outputs = session.run(None, {"images": views_of(array, count)})
    return [output.astype(float).mean(axis=0) for output in outputs]
