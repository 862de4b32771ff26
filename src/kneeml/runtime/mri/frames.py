"""MR slices, whether each has a file of its own or an enhanced file holds them all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.datadict import keyword_dict

from ..errors import Refusal
from ..imaging import dicom
from ..imaging.volume import MAX_ALONG_AN_AXIS, refuse_unfit
from . import header
from .elements import Elements, read_elements
from .files import File
from .header import Header, read_header

ACQUISITIONS = ("AcquisitionNumber", "TemporalPositionIdentifier", "TemporalPositionIndex")
"""Tags that tell repeats of one scan apart."""
_SHARED, _PER_FRAME = "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"
_SLICE = ("InstanceNumber", "StudyInstanceUID", "RescaleSlope", "RescaleIntercept", *ACQUISITIONS)
_OF_SERIES = [keyword_dict[keyword] for keyword in header.TAGS]
ByTag = dict[int, Any]


@dataclass(frozen=True, eq=False)
class Frame:
    elements: Elements
    index: int | None
    """Its place in an enhanced file."""
    header: Header
    of_slice: ByTag
    position: list[float] | None
    """Of its first pixel, in millimetres to the left, posterior and superior."""
    series_uid: bytes

    @cached_property
    def tags(self) -> Dataset:
        """Those that can differ within a series."""
        return _dataset(self.of_slice, (keyword_dict[keyword] for keyword in _SLICE))

    @property
    def number(self) -> int:
        """As a viewer shows it."""
        if self.index is not None:
            return self.index + 1
        return int(dicom.number(self.tags, "InstanceNumber", 0))


class FrameReader:
    """Parsing is most of the work of sorting, so a header that many slices share is parsed once."""

    def __init__(self) -> None:
        self._known: dict[tuple[bytes, ...], Header] = {}

    def read(self, file: File) -> list[Frame]:
        """A file that is not DICOM has none."""
        if (elements := read_elements(file)) is None:
            return []
        if _is_cut_short(by_tag := elements.by_tag):
            raise Refusal(*dicom.DAMAGED)
        if keyword_dict[_PER_FRAME] not in by_tag:
            return [self._frame(elements, None, by_tag)]
        return [self._frame(elements, *numbered) for numbered in enumerate(_flattened(by_tag))]

    def _frame(self, elements: Elements, index: int | None, by_tag: ByTag) -> Frame:
        key = tuple(_stored(by_tag, tag) for tag in _OF_SERIES)
        if key not in self._known:
            self._known[key] = read_header(_dataset(by_tag, _OF_SERIES))
        place = _stored(by_tag, keyword_dict["ImagePositionPatient"]).decode("latin-1")
        position = dicom.as_numbers(place.strip("\0").split("\\"))
        series = _stored(by_tag, keyword_dict["SeriesInstanceUID"])
        of_slice = {tag: by_tag[tag] for tag in map(keyword_dict.get, _SLICE) if tag in by_tag}
        is_placed = len(position) == 3
        return Frame(
            elements, index, self._known[key], of_slice, position if is_placed else None, series
        )


def _is_cut_short(by_tag: ByTag) -> bool:
    """An image has rows. A report or a directory has none, and says what it is."""
    if keyword_dict["Rows"] in by_tag:
        return False
    tags = (keyword_dict["MediaStorageSOPClassUID"], keyword_dict["SOPClassUID"])
    kind = max(_stored(by_tag, tag) for tag in tags).decode("latin-1").strip("\0 ")
    return kind in ("", uid.MRImageStorage, uid.EnhancedMRImageStorage)


def _stored(by_tag: ByTag, tag: int) -> bytes:
    """A value as the file has it. pydicom has already parsed some sequences."""
    if tag not in by_tag or (value := by_tag[tag].value) is None:
        return b""
    if isinstance(value, bytes):
        return value
    with dicom.decoding():
        return str(value if isinstance(value, str | float | int) else [*map(str, value)]).encode()


def _dataset(by_tag: ByTag, tags: Iterable[int]) -> Dataset:
    return Dataset({by_tag[tag].tag: by_tag[tag] for tag in tags if tag in by_tag})


def _flattened(by_tag: ByTag) -> list[ByTag]:
    """For each frame of an enhanced file, the elements that a file of its own would have."""
    dataset = _dataset(by_tag, by_tag)
    frames = dicom.items(dataset, _PER_FRAME)
    if len(frames) != dicom.number(dataset, "NumberOfFrames", 1) or not frames:
        raise Refusal(*dicom.DAMAGED)
    if len(frames) > MAX_ALONG_AN_AXIS:
        raise Refusal(f"the DICOM file has over {MAX_ALONG_AN_AXIS:,} frames")
    shared = by_tag | _in_groups(dicom.first_item(dataset, _SHARED))
    return [shared | _in_groups(groups) for groups in frames]


def _in_groups(groups: Dataset) -> ByTag:
    """Private groups are passed over, since some repeat the standard's tags with other values."""
    items = [item for group in groups.dir() for item in dicom.items(groups, group)[:1]]
    return {int(tag): element for item in items for tag, element in item.items()}


def read_pixels(frames: Sequence[Frame]) -> NDArray[np.float32]:
    """Slices of one size, rescaled, with more signal brighter."""
    refuse_unfit(shape := (len(frames), *frames[0].header.shape), np.dtype(np.float32))
    files = {frame.elements: frame.header for frame in frames}
    datasets = [file.with_pixels(header.pixel_elements) for file, header in files.items()]
    decoded = dict(zip(files, dicom.stored_pixels(datasets, frames=True), strict=True))
    voxels = np.empty(shape, np.float32)
    for plane, frame in zip(voxels, frames, strict=True):
        slope, intercept = dicom.rescale(frame.tags)
        with dicom.decoding():
            planes = decoded[frame.elements].reshape(-1, *shape[1:])
            (plane[:],) = planes if frame.index is None else [planes[frame.index]]
        if (slope, intercept) != (1, 0):
            plane[:] = plane * slope + intercept
        if frame.header.is_negative:
            plane *= -1
    return voxels
