"""Cutting out the part of a view that the network sees, and resampling it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Refusal
from ..imaging.pixels import refuse_unless_finite, resize
from ..imaging.volume import Volume
from .geometry import THIN_SLAB, TWO_KNEES, may_hold_both

NOMINAL_FIELD, DEEPEST = 150.0, 120.0
"""In millimetres: the width of a slice whose spacing is unknown, and the deepest slab to keep."""
_KNEE_RADIUS, _COARSE = 70.0, 2.0
Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Cut:
    voxels: Floats
    slices: NDArray[np.int64]
    """For each of its slices, the place of the nearest one in the view."""
    box: tuple[float, ...]
    """Its left, top, right and bottom, in the view's pixels."""
    doubts: tuple[str, ...] = ()


def cut_share(voxels: NDArray[Any], share: float, slices: int, size: int) -> Cut:
    """The central share of each slice, whatever its size in millimetres."""
    top, left = (round(count * (1 - share) / 2) for count in voxels.shape[1:])
    middle = voxels[:, top : -top or None, left : -left or None]
    planes = np.stack([resize(plane, size, size).ravel() for plane in middle])
    nearest = _weights(len(voxels), 0, len(voxels), slices).argmax(axis=1)
    box = left, top, left + middle.shape[2], top + middle.shape[1]
    return Cut(resize(planes, slices, size * size).reshape(slices, size, size), nearest, box)


def cut_millimetres(volume: Volume, plane: str | None, field: float, slices: int, size: int) -> Cut:
    """A square of `field` millimetres around the knee. What lies outside the image is dark."""
    shape, doubts = np.array(volume.voxels.shape), []
    spacing = volume.spacing
    if spacing is not None and not 50 <= (spacing * shape)[1:].max() <= 600:
        spacing, doubts = None, ["its pixel spacing is impossible for a knee"]
    elif spacing is None and volume.format != "NPY":
        doubts = ["it states no pixel spacing"]
    if spacing is None:
        spacing = np.array([DEEPEST / shape[0], *[NOMINAL_FIELD / shape[1:].max()] * 2])
        doubts = [f"{doubt}, so it is taken as {NOMINAL_FIELD:g} mm across" for doubt in doubts]
    depth, *extents = spacing * shape
    if depth < THIN_SLAB:
        doubts.append(f"its slices cover only {depth:.0f} mm")
    elif depth > TWO_KNEES and plane == "sagittal":
        doubts.append(f"its slices cover {depth:.0f} mm, which may be both knees")
    if min(extents) < 0.8 * field:
        doubts.append(f"it is {min(extents):.0f} mm across, and the model reads {field:g} mm")

    kept = min(DEEPEST / spacing[0], shape[0])
    through = _weights(shape[0], (shape[0] - kept) / 2, kept, slices)
    # Displaying may have reversed the slices, and a product with those would copy them all.
    order = slice(None, None, -1 if volume.voxels.strides[0] < 0 else 1)
    slab = np.tensordot(through[:, order], volume.voxels[order].astype(np.float32, copy=False), 1)
    refuse_unless_finite(slab)
    slab -= slab.min()
    centre = _find_knee(slab.mean(axis=0), np.array(extents), plane)
    top, left = ((np.array(centre) - field / 2) / spacing[1:]).tolist()
    height, width = (field / spacing[1:]).tolist()
    down, across = _weights(shape[1], top, height, size), _weights(shape[2], left, width, size)
    box = left, top, left + width, top + height
    return Cut(down @ slab @ across.T, through.argmax(axis=1), box, tuple(doubts))


def _weights(count: int, start: float, length: float, wanted: int) -> Floats:
    """The matrix that resamples a stretch of `count` samples linearly, without aliasing."""
    step = length / wanted
    centres = start + step * (np.arange(wanted) + 0.5)
    weights = (1 - np.abs(np.arange(count) + 0.5 - centres[:, None]) / max(step, 1)).clip(0)
    is_inside = (centres >= 0) & (centres <= count)
    weights *= (is_inside / weights.sum(axis=1).clip(1e-9))[:, None]
    return np.asarray(weights, np.float32)


def _find_knee(image: Floats, extents: NDArray[np.float64], plane: str | None) -> list[float]:
    """The middle of the leg's outline, in millimetres from the image's corner.

    The leg runs through a coronal or sagittal image from top to bottom, so there the outline says
    nothing of the joint's height, and the middle of the image stands for it.
    """
    counts = np.maximum(np.rint(extents / _COARSE).astype(int), 1)
    coarse = resize(image, *counts)
    coarse = coarse - np.percentile(coarse, 1)
    places = (np.indices(coarse.shape).T + 0.5) * extents / counts
    coarse, centre = coarse.T, extents / 2
    if may_hold_both(extents[1], plane):
        filled = (coarse > 0.25 * np.percentile(coarse, 95)).mean(axis=1) > 0.2
        if filled.any() and np.ptp(places[filled, 0, 1]) > TWO_KNEES:
            raise Refusal("it is too wide for one knee; give a series of each knee by itself")
    # Only what lies near counts, so the field of view makes no difference.
    for _ in range(6):
        distance = np.abs(places - centre).max(axis=-1)
        level = np.median(coarse[distance <= max(_KNEE_RADIUS / 2, distance.min())])
        tissue = np.interp(coarse, [0.4 * level, 0.7 * level], [0, 1]) * (distance < _KNEE_RADIUS)
        if level > 0 and tissue.any():
            centroid = np.average(places.reshape(-1, 2), axis=0, weights=tissue.ravel())
            centre = np.array([centroid[0] if plane == "axial" else centre[0], centroid[1]])
    return [*centre]
