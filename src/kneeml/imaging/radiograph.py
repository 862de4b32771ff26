"""A radiograph from DICOM or a picture. Only the pixels that are used get converted."""

import gzip
import re
import tarfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

from kneeml.case import MAX_FILE_BYTES
from kneeml.errors import Irrelevant, Refusal
from kneeml.imaging.dicom import is_dicom, numbers, open_dicom, stored_pixels, text
from kneeml.imaging.picture import read_picture

Grey = NDArray[np.float32]
_MAX_MEMBERS = 100
# Scanned films come as RG, or as secondary captures.
_RADIOGRAPHS = ("CR", "DX", "RG", "OT", "SC", "")
_OTHER_PARTS = re.compile(
    r"(?<![A-Z])(HANDS?|WRIST|FINGER|THUMB|ELBOW|(FORE)?ARM|HUMERUS|SHOULDER|CLAVICLE|CHEST|THORAX"
    r"|[CTLS]{0,2}SPINE|SKULL|HEAD|NECK|JAW|ABDOMEN|BREAST|PELVIS|HIPS?|ANKLE|FOOT|TOE)(?![A-Z])"
)
_OTHER_VIEWS = re.compile(r"(?<![A-Z])(LL|RL|LAT|LATERAL|SKYLINE|SUNRISE|TANGENTIAL)(?![A-Z])")
_FRONTAL = re.compile(r"(?<![A-Z])(AP|PA)(?![A-Z])")


@dataclass(frozen=True)
class Radiograph:
    stored: NDArray[Any]
    to_grey: Callable[[NDArray[Any]], Grey] = np.asarray
    """From any part of the stored values to what is displayed."""
    aspect: float = 1.0
    """A pixel's height over its width."""
    millimetres: float | None = None
    """A pixel's width."""
    side: str = ""


def read_radiograph(data: bytes) -> Radiograph:
    if data[:2] == b"\x1f\x8b":
        data = _unpack(data)
    if not is_dicom(data):
        return Radiograph(read_picture(data))
    dataset = open_dicom(data)
    if reason := _why_no_knee(dataset):
        raise Irrelevant(reason)
    (stored,) = stored_pixels([dataset])
    if text(dataset, "PhotometricInterpretation") == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)
    if stored.ndim == 3:
        stored = stored[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32)
    stated = (numbers(dataset, keyword, 2) for keyword in ("PixelSpacing", "ImagerPixelSpacing"))
    spacing = next((pair for pair in stated if pair and min(pair) > 0), None)
    height, width = spacing or numbers(dataset, "PixelAspectRatio", 2) or (1, 1)
    if not 0 < height / 4 <= width <= 4 * height:
        raise Refusal("the DICOM file states an impossible pixel shape; correct its spacing")
    side = text(dataset, "ImageLaterality") or text(dataset, "Laterality")
    return Radiograph(
        stored,
        lambda part: _displayed(part, dataset),
        aspect=height / width,
        millimetres=width if spacing else None,
        side=side if side in ("L", "R") else "",
    )


def _why_no_knee(dataset: Dataset) -> str:
    """What the header says against this being a frontal knee radiograph, or blank."""
    if text(dataset, "Modality") not in _RADIOGRAPHS:
        return "not a radiograph, by its DICOM modality"
    described = text(dataset, "SeriesDescription")
    part = f"{text(dataset, 'BodyPartExamined')} {described}"
    if _OTHER_PARTS.search(part) and "KNEE" not in part:
        return "not a knee, by its DICOM body part or description"
    view = text(dataset, "ViewPosition") or described
    if _OTHER_VIEWS.search(view) and not _FRONTAL.search(view):
        return "not a frontal view, by its DICOM view position or description"
    return ""


def _unpack(data: bytes) -> bytes:
    """The one DICOM file in a tar.gz, which is how NDA delivers an OAI film."""
    try:
        # A gzip file ends with its unpacked size, which may be false.
        is_small = int.from_bytes(data[-4:], "little") <= MAX_FILE_BYTES
        unpacked = gzip.GzipFile(fileobj=BytesIO(data)).read(is_small * MAX_FILE_BYTES)
        if len(unpacked) in (0, MAX_FILE_BYTES):
            raise Refusal("the archive is cut short, or too large to be one film; unpack it")
        with tarfile.open(fileobj=BytesIO(unpacked), mode="r:") as archive:
            members = list(islice(archive, _MAX_MEMBERS + 1))
            if len(members) > _MAX_MEMBERS:
                raise Refusal(f"the archive holds over {_MAX_MEMBERS} files; unpack it")
            members = [m for m in members if m.isfile() and not m.issparse()]
            files = (unpacked[m.offset_data : m.offset_data + m.size] for m in members)
            found = list(filter(is_dicom, files))
    except (tarfile.TarError, zlib.error, OSError, EOFError, ValueError):
        raise Refusal("the archive is damaged or cut short; download it again") from None
    if len(found) != 1:
        raise Refusal(f"the archive holds {len(found)} DICOM files, not one; unpack it")
    return found[0]


def _displayed(stored: NDArray[Any], dataset: Dataset) -> Grey:
    try:
        # Tables are indexed by whole numbers.
        whole = np.rint(stored).astype(np.int32) if "ModalityLUTSequence" in dataset else stored
        values = apply_modality_lut(whole, dataset)
        (width,) = numbers(dataset, "WindowWidth", 1) or [1]
        if text(dataset, "PhotometricInterpretation").startswith("MONO") and width >= 1:
            tabled = "VOILUTSequence" in dataset
            values = apply_voi_lut(np.rint(values).astype(np.int32) if tabled else values, dataset)
    except Exception:  # pydicom raises many kinds of error on malformed tags.
        raise Refusal("the DICOM file's rescale or window is malformed; export it again") from None
    inverted = text(dataset, "PhotometricInterpretation") == "MONOCHROME1"
    return -values.astype(np.float32) if inverted else values.astype(np.float32)
