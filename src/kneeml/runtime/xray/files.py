"""Which files are radiographs."""

import re
import zlib
from pathlib import Path

from ..folders import visible_files
from ..imaging.archive import is_gzip, is_tar
from ..imaging.dicom import is_dicom
from ..imaging.picture import SUFFIXES, is_picture

OAI_ARCHIVE = re.compile(r"(\d{8})\.tar\.gz")
_NO_IMAGE = re.compile(r"dicomdir|\d{8}_\dx\d\.jpg")  # The second is an OAI thumbnail.
_PEEK = 2**16


def image_files(folder: Path) -> list[Path]:
    return [path for path in visible_files(folder) if is_image(path)]


def is_image(path: Path) -> bool:
    """By its name, so that a damaged image is refused and not passed over, or by its start."""
    name = path.name.lower()
    if _NO_IMAGE.fullmatch(name):
        return False
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in {*SUFFIXES, ".dcm", ".dicom"} or OAI_ARCHIVE.fullmatch(name):
        return True
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            start = file.read(_PEEK)
    except OSError:
        return True  # Its row will say why it cannot be read.
    if is_gzip(start):
        try:
            start = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, _PEEK)
        except zlib.error:
            return False
        if is_tar(start):
            return b"DICM" in start
    return is_dicom(start) or is_picture(start)
