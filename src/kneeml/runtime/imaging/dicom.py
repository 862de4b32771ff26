"""Opening DICOM files and decoding their pixels. Messages never quote a file's tags."""

import io
import logging
import math
import pickle
import re
import struct
import subprocess
import sys
import warnings
import zlib
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_fragments
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue
from pydicom.pixels import pixel_array
from pydicom.pixels.utils import get_expected_length

from ..case import MAX_FILE_BYTES
from ..errors import Refusal, refusing
from .gdcm_import import MISTAKEN
from .picture import MAX_PIXELS

# pydicom's complaints quote values, which can be a patient's details.
warnings.filterwarnings("ignore", module="pydicom")
logging.getLogger("pydicom").setLevel(logging.CRITICAL)

REQUIREMENTS = ("pydicom", "python-gdcm", "pyjpegls", "pylibjpeg", "pylibjpeg-openjpeg")
# Left to itself, pydicom tries GDCM first, which aborts the process on some damaged files.
DECODERS = {
    uid.JPEGBaseline8Bit: "pillow",
    uid.JPEGExtended12Bit: "pillow",
    uid.RLELossless: "pydicom",
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    **dict.fromkeys([uid.JPEG2000, uid.JPEG2000Lossless], "pylibjpeg"),
    **dict.fromkeys([uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL], "pylibjpeg"),
    **dict.fromkeys([uid.JPEGLossless, uid.JPEGLosslessSV1], "gdcm"),
}
SYNTAXES = {*uid.UncompressedTransferSyntaxes, *DECODERS}
"""The transfer syntaxes that can be decoded."""
_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_CODED = (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)
# pydicom keeps 12-bit lossy JPEG from GDCM, which decodes it under the name of any other JPEG.
# The script imports GDCM with the care that gdcm_import.py explains.
_GDCM_SCRIPT = f"""import io, pickle, sys, zlib
sys.modules.update(dict.fromkeys({MISTAKEN}))
import gdcm, numpy
from pydicom import pixels, uid
(datasets, options), file = pickle.load(sys.stdin.buffer), io.BytesIO()
print("started", file=sys.stderr, flush=True)
for d in datasets:
    d.file_meta.TransferSyntaxUID = uid.JPEGLossless
numpy.savez(file, *(pixels.pixel_array(d, decoding_plugin="gdcm", **options) for d in datasets))
sys.stdout.buffer.write(file.getvalue())"""
# Where JPEG 2000 states its width and height, and the other JPEGs their height and width.
_CODED_SIZE = re.compile(rb"\xff\x4f\xff\x51.{4}(.{8})|\xff[\xc0-\xc3\xf7]\0..(.{4})", re.DOTALL)
# How a frame starts in JPEG and JPEG-LS; in JPEG 2000, bare and in its box; and in RLE.
_FRAME_START = re.compile(rb"\xff\xd8\xff|\xff\x4f\xff\x51|\0\0\0\x0cjP|[\1-\x0f]\0\0\0\x40\0\0\0")
DAMAGED = "the DICOM file is damaged or cut short", "export it again"
decoding = partial(refusing, *DAMAGED)


def is_dicom(start: bytes) -> bool:
    """By a file's first 132 bytes. With no preamble, it starts with a tag of group 2 or 8."""
    little_endian = start[:2] in (b"\2\0", b"\b\0") and start[3:4] == b"\0"
    big_endian = start[:3] == b"\0\b\0" and start[4:6].isalpha()
    return start[128:132] == b"DICM" or little_endian or big_endian


def is_dicom_file(path: Path) -> bool:
    with path.open("rb") as file:
        return is_dicom(file.read(132))


def open_dicom(file: bytes | Path, pixels: bool = True) -> Dataset:
    with decoding(), io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream:
        return read_dicom(stream, pixels)


@decoding()
def read_dicom(stream: BinaryIO, pixels: bool = True, room: int = MAX_FILE_BYTES) -> Dataset:
    """From the stream's start. `room` is how many bytes a deflated file may unpack to."""
    if _unpacks_beyond(room, stream):
        raise Refusal(f"the DICOM file unpacks to over {room:,} bytes", "export it uncompressed")
    stream.seek(0)
    dataset = pydicom.dcmread(stream, force=True, stop_before_pixels=not pixels)
    dataset.buffer = None  # It is about to be closed.
    if not text(dataset.file_meta, "TransferSyntaxUID"):
        implicit, little_endian = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        syntax = uid.ImplicitVRLittleEndian if implicit else explicit
        dataset.file_meta.add_new("TransferSyntaxUID", "UI", syntax)
    return dataset


def _unpacks_beyond(room: int, file: BinaryIO) -> bool:
    """pydicom would inflate a deflated file whole, whatever its size."""
    file.seek(0)
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if value(meta, "TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return False
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    while room >= 0 and not inflater.eof and (chunk := file.read(2**13)):
        room -= len(inflater.decompress(chunk))
    return room < 0


def value(dataset: Dataset, keyword: str) -> Any:
    """A tag's value; None if it is absent or malformed.

    An enhanced object keeps some tags in functional groups. Those of a single frame count too.
    """
    if not dataset:  # A picture's header, which is asked as much as any other.
        return None
    if keyword in dataset:
        return _parsed(dataset, keyword)
    frames = items(dataset, "PerFrameFunctionalGroupsSequence")
    if len(frames) <= 1:
        for groups in [*frames, *items(dataset, "SharedFunctionalGroupsSequence")]:
            for group in groups.dir():
                for item in items(groups, group):
                    if keyword in item:
                        return _parsed(item, keyword)
    return None


def _parsed(dataset: Dataset, keyword: str) -> Any:
    try:
        return dataset.get(keyword)
    except Exception:  # pydicom parses a value only when it is asked for.
        return None


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    parsed = _parsed(dataset, keyword)
    return list(parsed) if isinstance(parsed, pydicom.Sequence) else []


def first_item(dataset: Dataset, keyword: str) -> Dataset:
    """A sequence's first item, or an empty one."""
    parsed = value(dataset, keyword)
    return parsed[0] if isinstance(parsed, pydicom.Sequence) and parsed else Dataset()


def text(dataset: Dataset, keyword: str) -> str:
    """A tag as trimmed text in capitals; blank if it is absent, empty or malformed."""
    return str(value(dataset, keyword) or "").strip().upper()


def texts(dataset: Dataset, keyword: str) -> list[str]:
    """The same, of each of a tag's values."""
    parsed = value(dataset, keyword) or []
    return [
        str(part).strip().upper()
        for part in (parsed if isinstance(parsed, MultiValue | list) else [parsed])
    ]


def read_uids(dataset: Dataset) -> dict[str, str]:
    keywords = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
    return {keyword: stated for keyword in keywords if (stated := text(dataset, keyword))}


def all_numbers(dataset: Dataset, keyword: str) -> list[float]:
    """A tag's numbers; none if any is malformed."""
    parsed = value(dataset, keyword)
    return as_numbers(parsed if isinstance(parsed, list | MultiValue) else [parsed])


def as_numbers(parts: Iterable[Any]) -> list[float]:
    """Empty if any is malformed. Some scanners write decimal commas."""
    try:
        parsed = [float(p.replace(",", ".") if isinstance(p, str) else p) for p in parts]
    except (TypeError, ValueError):
        return []
    return parsed if all(map(math.isfinite, parsed)) else []


def numbers(dataset: Dataset, keyword: str, count: int) -> list[float] | None:
    """A tag's numbers, or None unless it holds exactly `count`."""
    stated = all_numbers(dataset, keyword)
    return stated if len(stated) == count else None


def number(dataset: Dataset, keyword: str, default: float) -> float:
    """A tag's first number."""
    return (all_numbers(dataset, keyword) or [default])[0]


def rescale(dataset: Dataset) -> tuple[float, float]:
    """The slope and the intercept. An empty one is absent, but a malformed one is refused."""
    for keyword in ("RescaleSlope", "RescaleIntercept"):
        if text(dataset, keyword) and not numbers(dataset, keyword, 1):
            raise Refusal("the DICOM file's rescale is malformed", "export it again")
    # Viewers read a slope of zero as no slope.
    return number(dataset, "RescaleSlope", 1) or 1, number(dataset, "RescaleIntercept", 0)


def stored_pixels(
    datasets: Sequence[Dataset], all_bits: bool = False, frames: bool = False
) -> list[NDArray[Any]]:
    """Each file's one frame, or all of its `frames`, before any rescaling.

    `all_bits` keeps the bits above `BitsStored`.
    """
    for dataset in datasets:
        _fill_in(dataset)
        _refuse_unfit(dataset, frames)
        _fit_to_header(dataset)
    options: dict[str, Any] = {} if frames else {"index": 0}
    if all_bits:
        options["correct_unused_bits"] = False
    apart = iter(_decode_apart([d for d in datasets if _needs_gdcm(d)], options))
    return [next(apart) if _needs_gdcm(d) else _decode(d, options) for d in datasets]


def _syntax(dataset: Dataset) -> uid.UID:
    return uid.UID(text(dataset.file_meta, "TransferSyntaxUID"))


def _fill_in(dataset: Dataset) -> None:
    """Viewers assume these where a file leaves them out, and pydicom does not."""
    usual = {
        "SamplesPerPixel": 1,
        "PlanarConfiguration": 0,
        "PixelRepresentation": 0,
        "BitsStored": int(number(dataset, "BitsAllocated", 16)),
    }
    for keyword, default in usual.items():
        if not all_numbers(dataset, keyword):
            dataset.add_new(keyword, "US", default)
    if not text(dataset, "PhotometricInterpretation"):
        is_grey = number(dataset, "SamplesPerPixel", 1) == 1
        dataset.add_new("PhotometricInterpretation", "CS", "MONOCHROME2" if is_grey else "RGB")


def _refuse_unfit(dataset: Dataset, takes_frames: bool) -> None:
    if "PixelData" not in dataset:
        raise Refusal("the DICOM file holds no image")
    if not isinstance(data := value(dataset, "PixelData"), bytes):
        raise Refusal(*DAMAGED)
    if (frames := max(number(dataset, "NumberOfFrames", 1), 1)) > 1 and not takes_frames:
        raise Refusal("the DICOM file holds several frames", "export one file per image")
    pixels = number(dataset, "Rows", 1) * number(dataset, "Columns", 1)
    if pixels * frames > MAX_PIXELS:
        raise Refusal(f"the image has over {MAX_PIXELS:,} pixels", "reduce it")
    # A decoder takes memory by the size that its own stream states.
    if _syntax(dataset) in _CODED and (size := _CODED_SIZE.search(data)):
        first, second = struct.unpack(">II", size[1]) if size[1] else struct.unpack(">HH", size[2])
        if first * second > 4 * pixels:
            raise Refusal(*DAMAGED)


@decoding()
def _fit_to_header(dataset: Dataset) -> None:
    """Give compressed frames their true offsets, and refuse pixels that would go unseen."""
    data, count = dataset.PixelData, max(number(dataset, "NumberOfFrames", 1), 1)
    if _syntax(dataset).is_encapsulated:
        has_surplus = len(frames := _split_frames(data)) > count
        if len(frames) == count:
            dataset["PixelData"].value = encapsulate(frames)
            for keyword in ("ExtendedOffsetTable", "ExtendedOffsetTableLengths"):
                dataset.pop(keyword, None)
    else:
        # Some scanners pad a little.
        has_surplus = len(data) > 1.05 * get_expected_length(dataset) + 1
    if has_surplus:
        raise Refusal("the DICOM file holds more pixels than its header states", "export it again")


def _split_frames(pixel_data: bytes) -> list[bytes]:
    """By how each begins, as viewers do, since the table of offsets before them is often wrong."""
    frames: list[list[bytes]] = []
    for fragment in generate_fragments(pixel_data):
        if _FRAME_START.match(fragment):
            frames.append([])
        if frames:
            frames[-1].append(fragment)
    return [b"".join(fragments) for fragments in frames]


def _needs_gdcm(dataset: Dataset) -> bool:
    if _syntax(dataset) in _LOSSY_JPEG:
        return number(dataset, "BitsStored", 8) > 8 and number(dataset, "BitsAllocated", 8) > 8
    return DECODERS.get(_syntax(dataset)) == "gdcm"


@decoding()
def _decode(dataset: Dataset, options: dict[str, Any]) -> NDArray[Any]:
    return pixel_array(dataset, decoding_plugin=DECODERS.get(_syntax(dataset), ""), **options)


def _decode_apart(datasets: list[Dataset], options: dict[str, Any]) -> list[NDArray[Any]]:
    if not datasets:
        return []
    with decoding():
        task = pickle.dumps((datasets, options))
    command = [sys.executable, "-P", "-c", _GDCM_SCRIPT]
    try:
        done = subprocess.run(command, input=task, capture_output=True, timeout=120)
    except subprocess.TimeoutExpired:
        raise Refusal(*DAMAGED) from None
    if b"started" not in done.stderr.splitlines():
        raise RuntimeError("The process that decodes JPEG did not start. Is python-gdcm installed?")
    if done.returncode:
        raise Refusal(*DAMAGED)
    return list(np.load(io.BytesIO(done.stdout)).values())
