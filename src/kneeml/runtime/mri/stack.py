"""Parallel slices of one scan, in order, and what their geometry says."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..imaging.dicom import text
from ..imaging.volume import Volume, plane_across
from .frames import Frame, read_pixels
from .geometry import PLANE_WORDS, may_hold_both, words
from .header import Header


def normal_of(header: Header) -> NDArray[np.float64]:
    return np.cross(*header.cosines)


@dataclass(frozen=True, eq=False)
class Stack:
    frames: list[Frame]
    """Along their normal, one to a position."""
    side: str
    """L or R, as its header or its place in the scanner says, or blank."""
    remarks: tuple[str, ...] = ()
    """Doubts that sorting raised."""

    @property
    def header(self) -> Header:
        return self.frames[0].header

    @cached_property
    def plane(self) -> str:
        return plane_across(normal_of(self.header))

    @cached_property
    def _positions(self) -> NDArray[np.float64]:
        return np.array([frame.position for frame in self.frames])

    @cached_property
    def gaps(self) -> NDArray[np.float64]:
        return np.diff(self._positions @ normal_of(self.header))

    @property
    def depth(self) -> float:
        """In millimetres."""
        return float(self.gaps.mean() * len(self.frames))

    @property
    def is_wide(self) -> bool:
        return may_hold_both(self.header.spacing[1] * self.header.shape[1], self.plane)

    @property
    def centre(self) -> NDArray[np.float64] | None:
        """Of its knee. It is unknown where the images may hold both."""
        if not all(self.header.spacing) or self.is_wide:
            return None
        extents = np.multiply(self.header.spacing, self.header.shape)[::-1]
        return np.asarray(self._positions.mean(axis=0) + extents @ self.header.cosines / 2)

    def describe(self) -> str:
        header = self.header
        echo = f"echo {header.echo[0]:g} ms" if header.echo[0] else ""
        parts = [series_name(header), header.sequence.kind, echo, f"{len(self.frames)} slices"]
        return ", ".join(filter(None, parts))

    def doubts(self) -> list[str]:
        header, step, named = self.header, np.median(self.gaps), words(self.header.name)
        planes = {plane for plane, terms in PLANE_WORDS.items() if named & set(terms)}
        in_plane = (self._positions - self._positions[0]) @ header.cosines.T
        doubts = {
            "slices are missing": self.gaps.max() > 1.5 * step,
            "its positions contradict its stated slice spacing, so slices may be missing": (
                header.slice_step and not 2 / 3 < step / header.slice_step < 1.5
            ),
            "its positions contradict its orientation": np.abs(in_plane).max() > 0.2 * self.depth,
            "its description names another plane than its orientation does": (
                planes and self.plane not in planes
            ),
        }
        return [*header.doubts, *self.remarks, *(text for text, holds in doubts.items() if holds)]

    def volume(self) -> Volume:
        header, (across, down) = self.header, self.header.cosines
        sizes = [self.gaps.mean(), *header.spacing] if all(header.spacing) else [1, 1, 1]
        numbers = [frame.number for frame in self.frames]
        return Volume(
            read_pixels(self.frames),
            "DICOM",
            np.array([normal_of(header), down, across]) * np.c_[sizes],
            self.plane,
            in_millimetres=all(header.spacing),
            numbers=numbers if len(set(numbers)) == len(numbers) else None,
            doubts=tuple(self.doubts()),
        )

    def study_uid(self) -> str:
        return text(self.frames[0].tags, "StudyInstanceUID")


def series_name(header: Header) -> str:
    return "a series with no number" if header.series is None else f"series {header.series}"
