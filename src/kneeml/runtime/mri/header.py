"""What an MR image's header says that it shows. The slices of a series share one of these."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from ..errors import Irrelevant, Notice
from ..imaging.dicom import number, numbers, text
from ..imaging.header import OTHER_PARTS, body_part
from ..imaging.sides import side_in, tagged_side
from . import sequence
from .sequence import Sequence, echo_time, read_sequence

TAGS = (
    *("Modality", "PatientID", "StudyDate", "StudyDescription", "SeriesDescription"),
    *("ProtocolName", "SeriesNumber", "EchoNumbers", "BodyPartExamined", "AnatomicRegionSequence"),
    *("ImageLaterality", "Laterality", "FrameLaterality", "PrimaryAnatomicStructureSequence"),
    *("ImageOrientationPatient", "PixelSpacing", "SpacingBetweenSlices"),
    *("SamplesPerPixel", "PhotometricInterpretation", "Rows", "Columns"),
    *sequence.TAGS,
)
_OTHER_PART = Notice(Irrelevant.code, "not a knee, by its DICOM body part or description")
_LOCALISER = re.compile(r"LOCALI[SZ]ER|SCOUT|SURVEY|(?<![A-Z])LOC(?![A-Z])")
_KNEE = re.compile("KNEE|KNIE|GENOU|RODILLA|GINOCCHIO|JOELHO")


@dataclass(frozen=True, eq=False)
class Header:
    series: int | None
    name: str
    """Its description. It is the user's text, so no answer or message holds it."""
    person: str
    day: str
    sequence: Sequence
    echo: tuple[float, str]
    """Its time in milliseconds, and its number."""
    side: str
    """L, R or blank."""
    shape: tuple[int, int]
    cosines: NDArray[np.float64]
    """Along a row, and down a column. They are zeros where the header has none."""
    spacing: tuple[float, float]
    """The height and the width of a pixel in millimetres, or zeros."""
    slice_step: float
    """As the header states it, or 0."""
    unwanted: Notice | None
    """Why it is no picture of a knee."""
    doubts: tuple[str, ...]
    is_negative: bool


def read_header(dataset: Dataset) -> Header:
    name = text(dataset, "SeriesDescription") or text(dataset, "ProtocolName")
    kind, stated = read_sequence(dataset, name), tagged_side(dataset).strip("B")
    named = _side_in(name) or _side_in(text(dataset, "BodyPartExamined"))
    hints = (_side_in(text(dataset, keyword)) for keyword in ("ProtocolName", "StudyDescription"))
    is_other, is_disputed = _other_part(dataset)
    shades = text(dataset, "PhotometricInterpretation")
    is_grey = shades in ("MONOCHROME1", "MONOCHROME2", "")
    is_image = text(dataset, "Modality") in ("MR", "") and "Rows" in dataset
    unwanted = {
        Notice("not_mr", "no MR image"): not is_image,
        Notice("localiser", "a localiser"): _LOCALISER.search(" ".join([*kind.image_type, name])),
        Notice("colour", "in colour"): number(dataset, "SamplesPerPixel", 1) > 1 or not is_grey,
        _OTHER_PART: is_other,
    }
    doubts = {
        "the DICOM header also names another body part than the knee": is_disputed,
        "its laterality contradicts its description": stated and named not in ("", stated),
    }
    height, width = numbers(dataset, "PixelSpacing", 2) or (0, 0)
    series = numbers(dataset, "SeriesNumber", 1)
    return Header(
        series=int(series[0]) if series else None,
        name=name,
        person=text(dataset, "PatientID"),
        day=text(dataset, "StudyDate"),
        sequence=kind,
        echo=(echo_time(dataset), text(dataset, "EchoNumbers")),
        side=stated or named or next(filter(None, hints), ""),
        shape=(int(number(dataset, "Rows", 0)), int(number(dataset, "Columns", 0))),
        cosines=np.reshape(numbers(dataset, "ImageOrientationPatient", 6) or [0.0] * 6, (2, 3)),
        spacing=(height, width) if min(height, width) > 0 else (0, 0),
        slice_step=abs(number(dataset, "SpacingBetweenSlices", 0)),
        unwanted=next((reason for reason, holds in unwanted.items() if holds), None),
        doubts=tuple(doubt for doubt, holds in doubts.items() if holds),
        is_negative=shades == "MONOCHROME1",
    )


def _side_in(name: str) -> str:
    """A name with both sides, such as `R>L`, speaks of a direction."""
    return side_in(name).strip("B")


def _other_part(dataset: Dataset) -> tuple[bool, bool]:
    """Whether the image shows another body part, and whether the header leaves that in doubt."""
    series, study = body_part(dataset), text(dataset, "StudyDescription")
    (series_knee, series_other), (study_knee, study_other) = (
        (bool(_KNEE.search(words)), bool(OTHER_PARTS.search(words))) for words in (series, study)
    )
    if series_knee:
        return False, series_other or (study_other and not study_knee)
    if study_knee:
        # In a study of a knee and an ankle, each series' own tags decide.
        return series_other and study_other, series_other or study_other
    return series_other or study_other, False
