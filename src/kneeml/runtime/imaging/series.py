"""Sorting DICOM slices into series, and stacking those into volumes."""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from ..case import BOUNDED_ZIP, MAX_FILE_BYTES, MAX_FILES
from ..errors import Refusal
from .dicom import is_dicom, numbers, open_dicom, rescale, stored_pixels, text
from .volume import Volume, plane_across, refuse_unfit

_LOCALISER = re.compile(r"LOCALI[SZ]ER|SCOUT|SURVEY|(?<![A-Z])LOC(?![A-Z])")


@dataclass(frozen=True)
class Series:
    slices: list[Dataset]
    """Along their normal."""
    steps: NDArray[np.float64]
    has_gaps: bool

    @property
    def plane(self) -> str:
        return plane_across(self.steps[0])

    @property
    def description(self) -> str:
        return text(self.slices[0], "SeriesDescription")

    @property
    def number(self) -> int:
        return int((numbers(self.slices[0], "SeriesNumber", 1) or [0])[0])

    def volume(self) -> Volume:
        rows, columns = (
            int(max((numbers(s, keyword, 1) or [1])[0] for s in self.slices))
            for keyword in ("Rows", "Columns")
        )
        refuse_unfit((len(self.slices), rows, columns), np.dtype(np.float32))
        planes = []
        for dataset, stored in zip(self.slices, stored_pixels(self.slices), strict=True):
            slope, intercept = rescale(dataset)
            sign = -1 if text(dataset, "PhotometricInterpretation") == "MONOCHROME1" else 1
            planes.append(sign * (stored.astype(np.float32) * slope + intercept))
        if any(plane.ndim != 2 or plane.shape != planes[0].shape for plane in planes):
            raise Refusal("the slices of the series are not grey images of one size")
        return Volume(np.stack(planes), "DICOM", self.steps, self.plane)


def unzip_slices(data: bytes) -> list[Dataset]:
    with _unzipping():
        archive = zipfile.ZipFile(io.BytesIO(data))
    members = archive.infolist()
    if len(members) > MAX_FILES or sum(m.file_size for m in members) > MAX_FILE_BYTES:
        raise Refusal(f"the zip holds over {MAX_FILES} files or {MAX_FILE_BYTES >> 20} MiB")
    if {m.compress_type for m in members} - BOUNDED_ZIP:
        raise Refusal("the zip is packed by another method than deflate; pack it again")
    slices = []
    for member in members:
        with _unzipping():
            file = archive.open(member).read(member.file_size)
        if is_dicom(file):
            slices.append(open_dicom(file, room=MAX_FILE_BYTES // len(members)))
    return slices


@contextmanager
def _unzipping() -> Iterator[None]:
    try:
        yield
    except Exception:  # zipfile and its codecs raise many kinds of error on damaged data.
        raise Refusal("not a zip of DICOM slices, or a damaged one") from None


def sort_series(datasets: Iterable[Dataset]) -> list[Series]:
    """The stacks of parallel MR slices, without localisers. Each echo is a series of its own."""
    groups: dict[tuple[str, str], list[Dataset]] = defaultdict(list)
    for dataset in datasets:
        kind = text(dataset, "ImageType") + text(dataset, "SeriesDescription")
        if text(dataset, "Modality") in ("MR", "") and not _LOCALISER.search(kind):
            groups[text(dataset, "SeriesInstanceUID"), text(dataset, "EchoNumbers")].append(dataset)
    found = [series for key in sorted(groups) if (series := _stack(groups[key]))]
    if not found:
        raise Refusal(
            "no series of parallel MR slices, one to a file and to a position; "
            "convert multi-frame DICOM to NIfTI"
        )
    for keyword, what in {
        "PatientID": "people",
        "StudyDate": "days",
        "Laterality": "knees",
    }.items():
        if len({text(s, keyword) for series in found for s in series.slices} - {""}) > 1:
            raise Refusal(f"the slices are of several {what}; give each exam its own folder")
    return found


def _stack(datasets: list[Dataset]) -> Series | None:
    placed = {}
    for dataset in datasets:
        position = numbers(dataset, "ImagePositionPatient", 3)
        cosines = numbers(dataset, "ImageOrientationPatient", 6)
        if position and cosines:
            # A file that was copied twice counts once.
            placed[text(dataset, "SOPInstanceUID"), *position] = dataset, position, cosines
    if len(placed) < 2:
        return None
    slices, positions, orientations = zip(*placed.values(), strict=True)
    across, down = np.reshape(orientations[0], (2, 3))
    normal = np.cross(across, down)
    heights = np.array(positions) @ normal
    gaps = np.diff(np.sort(heights))
    if not (np.ptp(orientations, axis=0).max() < 0.01 and gaps.min() > 0.01):
        return None
    return Series(
        [slices[index] for index in heights.argsort()],
        np.array([normal, down, across]),
        has_gaps=bool(gaps.max() > 1.5 * np.median(gaps)),
    )
