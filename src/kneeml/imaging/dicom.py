"""Opening DICOM files and decoding their pixels. Messages never quote a file's tags."""

import io
import logging
import pickle
import re
import struct
import subprocess
import sys
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import parse_basic_offsets
from pydicom.filereader import read_dataset, read_preamble
from pydicom.pixels import pixel_array
from pydicom.pixels.utils import get_expected_length

from kneeml.case import MAX_FILE_BYTES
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
_CODED = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
_GDCM_SCRIPT = """import io, pickle, sys, numpy
from pydicom.pixels import pixel_array
datasets, file = pickle.load(sys.stdin.buffer), io.BytesIO()
numpy.savez(file, *(pixel_array(d, decoding_plugin="gdcm", index=0) for d in datasets))
sys.stdout.buffer.write(file.getvalue())"""
# Where JPEG 2000 states its width and height, and the other JPEGs their height and width.
_CODED_SIZE = re.compile(rb"\xff\x4f\xff\x51.{4}(.{8})|\xff[\xc0-\xc3\xf7]\0..(.{4})", re.DOTALL)
_DAMAGED = "the DICOM file is damaged or cut short; export it again"


def is_dicom(start: bytes) -> bool:
    """By a file's first 132 bytes. With no preamble, it starts with a tag of group 2 or 8."""
    return start[128:132] == b"DICM" or (start[:2] in (b"\2\0", b"\b\0") and start[3:4] == b"\0")


def is_dicom_file(path: Path) -> bool:
    with path.open("rb") as file:
        return is_dicom(file.read(132))


def open_dicom(file: bytes | Path, pixels: bool = True, room: int = MAX_FILE_BYTES) -> Dataset:
    """`room` is how many bytes a deflated file may unpack to."""
    try:
        with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as source:
            if _unpacks_beyond(room, source):
                raise Refusal(
                    f"the DICOM file unpacks to over {room:,} bytes; export it uncompressed"
                )
            source.seek(0)
            dataset = pydicom.dcmread(source, force=True, stop_before_pixels=not pixels)
    except Refusal:
        raise
    except Exception:  # pydicom raises many kinds of error on damaged data.
        raise Refusal(_DAMAGED) from None
    dataset.buffer = None  # It is closed.
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def _unpacks_beyond(room: int, file: BinaryIO) -> bool:
    """pydicom would inflate a deflated file whole, whatever its size."""
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return False
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while room >= 0 and not inflater.eof and (chunk := file.read(2**13)):
        room -= len(inflater.decompress(chunk))
    return room < 0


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
    return found if len(found) == count and np.isfinite(found).all() else None


def rescale(dataset: Dataset) -> tuple[float, float]:
    """The slope and the intercept. An empty one is absent, but a malformed one is refused."""
    found = []
    for keyword, default in (("RescaleSlope", 1), ("RescaleIntercept", 0)):
        stated = numbers(dataset, keyword, 1)
        if not stated and text(dataset, keyword):
            raise Refusal("the DICOM file's rescale is malformed; export it again")
        found += stated or [default]
    return found[0], found[1]


def stored_pixels(datasets: Sequence[Dataset]) -> list[NDArray[Any]]:
    """Each file's one frame as it is stored, before any rescaling."""
    for dataset in datasets:
        _refuse_unfit(dataset)
    try:
        if any(dataset.file_meta.TransferSyntaxUID in _NEED_GDCM for dataset in datasets):
            return _decode_apart(datasets)
        return [
            pixel_array(d, index=0, decoding_plugin=_PLUGINS.get(d.file_meta.TransferSyntaxUID, ""))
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
    # A decoder takes memory by the size that its own stream states.
    is_coded = dataset.file_meta.TransferSyntaxUID in _CODED
    if is_coded and (size := _CODED_SIZE.search(dataset.PixelData or b"")):
        first, second = struct.unpack(">II", size[1]) if size[1] else struct.unpack(">HH", size[2])
        if first * second > 4 * rows * columns:
            raise Refusal(_DAMAGED)
    if dataset.file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit and bits > 8:
        raise Refusal("12-bit lossy JPEG has no permissive decoder; export it uncompressed")
    if _has_surplus(dataset):
        raise Refusal("the DICOM file holds more pixels than its header states; export it again")


def _has_surplus(dataset: Dataset) -> bool:
    try:
        if dataset.file_meta.TransferSyntaxUID.is_encapsulated:
            return len(parse_basic_offsets(dataset.PixelData)) > 1
        # Some scanners pad a little.
        return len(dataset.PixelData) > 1.05 * get_expected_length(dataset) + 1
    except Exception:  # pydicom raises many kinds of error on damaged data.
        raise Refusal(_DAMAGED) from None


def _decode_apart(datasets: Sequence[Dataset]) -> list[NDArray[Any]]:
    command = [sys.executable, "-P", "-c", _GDCM_SCRIPT]
    done = subprocess.run(
        command, input=pickle.dumps(datasets), capture_output=True, check=True, timeout=120
    )
    return list(np.load(io.BytesIO(done.stdout)).values())
