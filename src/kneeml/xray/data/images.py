"""Which files are radiographs."""

import re
from pathlib import Path

from kneeml.data.source import visible_files
from kneeml.imaging.dicom import is_dicom_file
from kneeml.imaging.picture import SUFFIXES

OAI_ARCHIVE = re.compile(r"(\d{8})\.tar\.gz")
_NO_IMAGE = re.compile(r"dicomdir|\d{8}_\dx\d\.jpg")  # The second is an OAI thumbnail.


def image_files(folder: Path) -> list[Path]:
    return [path for path in visible_files(folder) if _is_image(path)]


def _is_image(path: Path) -> bool:
    if _NO_IMAGE.fullmatch(path.name.lower()):
        return False
    named = path.suffix.lower() in {*SUFFIXES, ".dcm"} or OAI_ARCHIVE.fullmatch(path.name)
    return bool(named) or (path.is_file() and is_dicom_file(path))
