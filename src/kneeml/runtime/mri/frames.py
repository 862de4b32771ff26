"""MR slices, whether each has a file of its own or an enhanced file holds them all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.datadict import keyword_dict

from ..errors import Refusal
from ..imaging import dicom
from ..imaging.volume import MAX_ALONG_AN_AXIS, refuse_unfit
from .files import File
from .header import TAGS, Header, read_header

ACQUISITIONS = ("AcquisitionNumber", "TemporalPositionIdentifier", "TemporalPositionIndex")
"""Tags that tell repeats of one scan apart."""
_SHARED, _PER_FRAME = "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"
_POSITION, _SERIES = "ImagePositionPatient", "SeriesInstanceUID"
_SLICE = ("InstanceNumber", "StudyInstanceUID", "RescaleSlope", "RescaleIntercept", *ACQUISITIONS)
_KEYWORDS = {keyword_dict[keyword]: keyword for keyword in (*TAGS, *_SLICE, _POSITION, _SERIES)}
Elements = dict[str, Any]
"""By keyword, and not yet parsed."""


@dataclass(frozen=True, eq=False)
class Frame:
    file: File
    index: int | None
    """Its place in an enhanced file."""
    header: Header
    tags: Dataset
    """Those that can differ within a series."""
    position: list[float] | None
    """Of its first pixel, in millimetres to the left, posterior and superior."""
    series_uid: bytes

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
        with file.open() as stream:
            if not dicom.is_dicom(stream.read(132)):
                return []
            dataset = dicom.read_dicom(stream, pixels=False, room=file.room)
        if _is_cut_short(dataset):
            raise Refusal(*dicom.DAMAGED)
        if _PER_FRAME not in dataset:
            return [self._frame(file, None, _elements(dataset))]
        return [self._frame(file, *numbered) for numbered in enumerate(_flattened(dataset))]

    def _frame(self, file: File, index: int | None, elements: Elements) -> Frame:
        key = tuple(_stored(elements, keyword) for keyword in TAGS)
        if key not in self._known:
            self._known[key] = read_header(_dataset(elements, TAGS))
        stated = _stored(elements, _POSITION).decode("latin-1").strip("\0")
        place, tags = dicom.as_numbers(stated.split("\\")), _dataset(elements, _SLICE)
        position = place if len(place) == 3 else None
        return Frame(file, index, self._known[key], tags, position, _stored(elements, _SERIES))


def _is_cut_short(dataset: Dataset) -> bool:
    """An image has rows. A report or a directory has none, and says what it is."""
    if "Rows" in dataset:
        return False
    announced = dicom.text(dataset.file_meta, "MediaStorageSOPClassUID")
    kind = max(announced, dicom.text(dataset, "SOPClassUID"))
    return kind in ("", uid.MRImageStorage, uid.EnhancedMRImageStorage)


def _elements(*datasets: Dataset) -> Elements:
    """Those that sorting reads. A later data set's win."""
    by_tag = {int(tag): element for dataset in datasets for tag, element in dataset.items()}
    return {keyword: by_tag[tag] for tag, keyword in _KEYWORDS.items() if tag in by_tag}


def _stored(elements: Elements, keyword: str) -> bytes:
    """A value as the file has it. pydicom has already parsed some sequences."""
    if keyword not in elements or (value := elements[keyword].value) is None:
        return b""
    if isinstance(value, bytes):
        return value
    with dicom.decoding():
        return str(value if isinstance(value, str | float | int) else [*map(str, value)]).encode()


def _dataset(elements: Elements, keywords: Iterable[str]) -> Dataset:
    return Dataset({elements[key].tag: elements[key] for key in keywords if key in elements})


def _flattened(dataset: Dataset) -> list[Elements]:
    """For each frame of an enhanced file, the elements that a file of its own would have."""
    frames = dicom.items(dataset, _PER_FRAME)
    if len(frames) != dicom.number(dataset, "NumberOfFrames", 1) or not frames:
        raise Refusal(*dicom.DAMAGED)
    if len(frames) > MAX_ALONG_AN_AXIS:
        raise Refusal(f"the DICOM file has over {MAX_ALONG_AN_AXIS:,} frames")
    shared = _elements(dataset, *_in_groups(dicom.first_item(dataset, _SHARED)))
    return [shared | _elements(*_in_groups(groups)) for groups in frames]


def _in_groups(groups: Dataset) -> list[Dataset]:
    """Private groups are passed over, since some repeat the standard's tags with other values."""
    return [item for group in groups.dir() for item in dicom.items(groups, group)[:1]]


def read_pixels(frames: Sequence[Frame]) -> NDArray[np.float32]:
    """Slices of one size, rescaled, with more signal brighter."""
    refuse_unfit(shape := (len(frames), *frames[0].header.shape), np.dtype(np.float32))
    datasets = {}
    for file in dict.fromkeys(frame.file for frame in frames):
        with file.open() as stream:
            datasets[file] = dicom.read_dicom(stream, room=file.room)
    pixels = dicom.stored_pixels([*datasets.values()], frames=True)
    decoded, voxels = dict(zip(datasets, pixels, strict=True)), np.empty(shape, np.float32)
    for plane, frame in zip(voxels, frames, strict=True):
        slope, intercept = dicom.rescale(frame.tags)
        with dicom.decoding():
            planes = decoded[frame.file].reshape(-1, *shape[1:])
            (plane[:],) = planes if frame.index is None else [planes[frame.index]]
        if (slope, intercept) != (1, 0):
            plane[:] = plane * slope + intercept
        if frame.header.is_negative:
            plane *= -1
    return voxels
