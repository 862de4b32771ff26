"""From a radiograph's stored DICOM values to grey levels in which bone is bright."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from ..errors import Notice, Refusal
from .dicom import all_numbers, first_item, number, rescale, text, value
from .pixels import sample

HIGH_BITS = Notice("high_bits", "the pixels use more bits than the DICOM header states")
TABLE_SET_ASIDE = Notice(
    "voi_table", "the DICOM VOI table would hide much of the image, so it was set aside"
)


@dataclass(frozen=True)
class Table:
    first: int
    """The value that the first entry is for."""
    entries: NDArray[Any]

    def look_up(self, values: NDArray[Any]) -> NDArray[Any]:
        places = np.rint(values - self.first).clip(0, len(self.entries) - 1)
        return np.asarray(self.entries[places.astype(np.int32)])

    def covers(self, values: NDArray[Any]) -> bool:
        """Whether it tells apart most of their range. Beyond its ends, a table is flat."""
        steps = self.first + np.flatnonzero(np.diff(self.entries))
        if not steps.size:
            return False
        low, high = np.percentile(values, [1, 99])
        return bool(min(high, steps[-1] + 1) - max(low, steps[0]) >= 0.75 * (high - low))


@dataclass(frozen=True)
class Levels:
    """The steps of PS3.3 C.11, in their order."""

    modality: Table | tuple[float, float]
    """A table, or a slope and an intercept."""
    voi: Table | None = None
    limits: tuple[float, float] | None = None
    inverted: bool = False

    def __call__(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        values = stored.astype(np.float32)
        if isinstance(self.modality, Table):
            values = self.modality.look_up(values)
        else:
            values = values * self.modality[0] + self.modality[1]
        if self.voi:
            values = self.voi.look_up(values)
        if self.limits:
            values = values.clip(*self.limits)
        return -values if self.inverted else values


def read_levels(dataset: Dataset, stored: NDArray[Any]) -> tuple[Levels, list[Notice]]:
    """The levels, and any warning."""
    some = sample(stored)
    levels = Levels(_table(dataset, "ModalityLUTSequence", some) or rescale(dataset))
    photometric = text(dataset, "PhotometricInterpretation")
    if not photometric.startswith("MONO"):
        return levels, []
    values = levels(some)
    if not np.isfinite(values).all():
        raise Refusal("the DICOM file's rescale is malformed; export it again")
    # The standard pairs MONOCHROME1 with INVERSE, and the two mean one inversion.
    inverted = photometric == "MONOCHROME1" or text(dataset, "PresentationLUTShape") == "INVERSE"
    levels = replace(levels, inverted=inverted)
    # The two extremes are often flat: a border, a label, or burnt-out air.
    inner = values[(values > values.min()) & (values < values.max())]
    if not inner.size:
        return levels, []
    if table := _table(dataset, "VOILUTSequence", values):
        shown = -table.look_up(inner) if inverted else table.look_up(inner)
        # A maker's table often blacks out air, but it must not burn out bone.
        if table.covers(inner) and (shown == shown.max()).mean() < 0.05:
            return replace(levels, voi=table), []
        return levels, [TABLE_SET_ASIDE]
    # A window is one viewer's taste, and each crop gets its own. It only serves to cut extremes.
    centre, width = number(dataset, "WindowCenter", 0), number(dataset, "WindowWidth", 0)
    low, high = centre - width / 2, centre + width / 2
    if low <= inner.min().item() and inner.max().item() <= high:
        return replace(levels, limits=(max(low, -1e38), min(high, 1e38))), []
    return levels, []


def _table(dataset: Dataset, sequence: str, values: NDArray[Any]) -> Table | None:
    """pydicom's own look-up knows few depths, and wraps round past 256 entries of 8 bits."""
    item = first_item(dataset, sequence)
    descriptor, data = all_numbers(item, "LUTDescriptor"), value(item, "LUTData")
    if not descriptor or data is None:
        return None
    count = int(descriptor[0]) % 2**16 or 2**16
    if not isinstance(data, bytes):
        entries = np.array(all_numbers(item, "LUTData"))
    elif len(data) >= 2 * count:
        entries = np.frombuffer(data, "<u2" if dataset.original_encoding[1] else ">u2", count)
    else:
        entries = np.frombuffer(data if descriptor[2:] == [8] else b"", np.uint8)
    if len(descriptor) != 3 or len(entries) < count:
        raise Refusal("the DICOM file's table of grey levels is malformed; export it again")
    first = int(descriptor[1])
    # A negative start is often written as if it had no sign.
    if first >= 2**15 and first > values.max():
        first -= 2**16
    return Table(first, entries[:count].astype(np.float32))


def stated_bits(dataset: Dataset, raw: NDArray[Any]) -> tuple[NDArray[Any], list[Notice]]:
    """The image in values that may have bits set above `BitsStored`, and any warning."""
    bits = int(number(dataset, "BitsStored", 16))
    spare = 8 * raw.itemsize - bits
    lowest = -(2 ** (bits - 1)) if raw.dtype.kind == "i" else 0
    if spare <= 0 or (lowest <= int(raw.min()) and int(raw.max()) < lowest + 2**bits):
        return raw, []
    above = 8 * raw.itemsize - 1 - int(number(dataset, "HighBit", bits - 1))
    if 0 <= above < spare:
        return raw << above >> spare, []
    masked = raw << spare >> spare
    if _wraps_round(masked, raw, bits):
        return raw, [HIGH_BITS]
    # Signed values need not repeat their sign in the spare bits. Anything else is an overlay.
    is_sign = lowest < 0 <= raw.min() and int(raw.max()) < 2**bits
    return masked, [] if is_sign else [HIGH_BITS]


def _wraps_round(masked: NDArray[Any], raw: NDArray[Any], bits: int) -> bool:
    """Whether the spare bits are the image's own: then the rest often jumps where they change."""
    changes = jumps = 0
    for kept, spare in ((masked, raw - masked), (masked.T, (raw - masked).T)):
        changed = spare[1:] != spare[:-1]
        steps = kept[1:][changed].astype(np.float32) - kept[:-1][changed]
        changes += steps.size
        jumps += int((np.abs(steps) > 2 ** (bits - 1)).sum())
    return jumps > changes / 10


def find_padding(dataset: Dataset, stored: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Where the header says that there is no image, or None."""
    if not (stated := all_numbers(dataset, "PixelPaddingValue")):
        return None
    ends = np.array([stated[0], number(dataset, "PixelPaddingRangeLimit", stated[0])])
    # Files mix up the signed and the unsigned spelling.
    ends = ends.astype(np.int64).astype(np.int16 if stored.dtype.kind == "i" else np.uint16)
    marked: NDArray[np.bool_] = (stored >= ends.min()) & (stored <= ends.max())
    if not marked.any() or marked.all():
        return None
    rest = stored[~marked]
    low, high = float(rest.min()), float(rest.max())
    if max(low - ends.max(), ends.min() - high) > (high - low) / 20:
        return marked
    # So near to the image's values, metal can have it too. Padding reaches in from an edge.
    padding = np.zeros_like(marked)
    for quarter in range(4):
        np.rot90(padding, quarter)[:] |= np.logical_and.accumulate(np.rot90(marked, quarter))
    return padding if padding.any() else None
