"""What a view's name and shape say of it."""

import re
from collections.abc import Sequence

PLANE_WORDS = {
    "axial": ("axial", "ax", "tra", "transverse"),
    "coronal": ("coronal", "cor"),
    "sagittal": ("sagittal", "sag"),
}
MIN_SLICES, MIN_PIXELS_ACROSS = 4, 16
THIN_SLAB, TWO_KNEES = 55, 220
"""In millimetres: too thin to hold a knee's joint, and wide enough to hold both."""
SHAPE_RULE = (
    f"A view needs {MIN_SLICES} slices or more, of at least {MIN_PIXELS_ACROSS} pixels across, "
    "and an NPY file needs them on its first axis"
)


def words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))


def plane_of(name: str) -> str | None:
    """The plane in a name such as `sagittal` or `cor_t1`."""
    return next((plane for plane, terms in PLANE_WORDS.items() if words(name) & set(terms)), None)


def may_hold_both(width: float, plane: str | None) -> bool:
    """Whether slices of this many millimetres may show both knees."""
    return width > TWO_KNEES and plane != "sagittal"


def is_stack(shape: Sequence[int]) -> bool:
    slices, rows, columns = shape
    slices_last = min(slices, rows) > 2 * columns
    return slices >= MIN_SLICES and min(rows, columns) >= MIN_PIXELS_ACROSS and not slices_last
