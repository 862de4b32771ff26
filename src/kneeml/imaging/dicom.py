"""Opening DICOM files and decoding their pixels. Messages never quote a file's tags."""

import io
import logging
import pickle
import subprocess
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import pixel_array

from kneeml.errors import Refusal
from kneeml.imaging.picture import MAX_PIXELS

# pydicom's complaints quote values, which can be a patient's details.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)

REQUIREMENTS = ("pydicom", "python-gdcm", "pyjpegls", "pylibjpeg", "pylibjpeg-openjpeg")
# Left to itself, pydicom tries GDCM first, which aborts the process on some damaged files.
_PLUGINS = {
    uid.JPEGBaseline8Bit: "pillow",
    uid.JPEGExtended12Bit: "pillow",
    uid.RLELossless: "pydicom",
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg"),
}
_NEED_GDCM = (uid.JPEGLossless, uid.JPEGLosslessSV1)
_GDCM_SCRIPT = """import pickle, sys
from pydicom.pixels import pixel_array
datasets = pickle.load(sys.stdin.buffer)
pickle.dump([pixel_array(d, decoding_plugin="gdcm") for d in datasets], sys.stdout.buffer)"""
_DAMAGED = "the DICOM file is damaged or cut short; export it again"


def is_dicom(start: bytes) -> bool:
    """By a file's first 132 bytes. With no preamble, it starts with a tag of group 2 or 8."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\2\0", b"\b\0") and start[3:4] == b"\0")


def is_dicom_file(path: Path) -> bool:
    with path.open("rb") as file:
        return is_dicom(file.read(132))


def open_dicom(file: bytes | Path | BinaryIO, pixels: bool = True) -> Dataset:
    try:
        source = io.BytesIO(file) if isinstance(file, bytes) else file
        dataset = pydicom.dcmread(source, force=True, stop_before_pixels=not pixels)
    except Exception:  # pydicom raises many kinds of error on damaged data.
        raise Refusal(_DAMAGED) from None
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def text(dataset: Dataset, keyword: str) -> str:
    """A tag as trimmed text in capitals; blank if it is absent, empty or malformed."""
    try:
        return str(dataset.get(keyword) or "").strip().upper()
    except Exception:  # pydicom parses a value only when it is asked for.
        return ""


def numbers(dataset: Dataset, keyword: str, count: int) -> list[float] | None:
    """A tag's numbers, or None unless it holds exactly `count`."""
    try:
        value = dataset[keyword].value
        found = [float(number) for number in ([value] if count == 1 else value)]
    except Exception:  # As above.
        return None
    return found if len(found) == count else None


def stored_pixels(datasets: Sequence[Dataset]) -> list[NDArray[Any]]:
    """Each file's one frame as it is stored, before any rescaling."""
    for dataset in datasets:
        _refuse_unfit(dataset)
    try:
        if any(dataset.file_meta.TransferSyntaxUID in _NEED_GDCM for dataset in datasets):
            return _decode_apart(datasets)
        return [
            pixel_array(d, decoding_plugin=_PLUGINS.get(d.file_meta.TransferSyntaxUID, ""))
            for d in datasets
        ]
    except Exception:  # Each decoder raises its own kinds of error.
        raise Refusal(_DAMAGED) from None


def _refuse_unfit(dataset: Dataset) -> None:
    if "PixelData" not in dataset:
        raise Refusal("the DICOM file holds no image")
    rows, columns, frames, bits = (
        (numbers(dataset, keyword, 1) or [1])[0]
        for keyword in ("Rows", "Columns", "NumberOfFrames", "BitsStored")
    )
    if frames > 1:
        raise Refusal("the DICOM file holds several frames; export one file per image")
    if rows * columns > MAX_PIXELS:
        raise Refusal(f"the image has over {MAX_PIXELS:,} pixels; reduce it")
    if dataset.file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit and bits > 8:
        raise Refusal("12-bit lossy JPEG has no permissive decoder; export it uncompressed")


def _decode_apart(datasets: Sequence[Dataset]) -> list[NDArray[Any]]:
    command = [sys.executable, "-P", "-c", _GDCM_SCRIPT]
    done = subprocess.run(
        command, input=pickle.dumps(datasets), capture_output=True, check=True, timeout=120
    )
    return list(pickle.loads(done.stdout))
