"""The files of a study, whether they lie in a folder or in a zip file. Each is read on demand."""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ..case import BOUNDED_ZIP, MAX_FILE_BYTES, MAX_FILES, Content
from ..errors import Refusal, refusing
from ..imaging.dicom import is_dicom

_NO_ZIP = "not a zip of DICOM slices, or a damaged one"


@dataclass(frozen=True, eq=False)
class File:
    place: bytes | Path | tuple[zipfile.ZipFile, zipfile.ZipInfo]
    room: int
    """How many bytes it may unpack to, if it is a deflated DICOM file."""

    def open(self) -> BinaryIO:
        if isinstance(self.place, Path):
            try:
                return self.place.open("rb")
            except OSError as error:
                raise Refusal(f"the file cannot be read: {error.strerror}") from None
        if isinstance(self.place, bytes):
            return io.BytesIO(self.place)
        archive, member = self.place
        with refusing(_NO_ZIP):
            return io.BytesIO(archive.open(member).read(member.file_size))


def is_study(content: Content) -> bool:
    return isinstance(content, list) or content.startswith(b"PK") or is_dicom(content)


def list_study(content: Content) -> list[File]:
    if isinstance(content, list):
        return [File(path, MAX_FILE_BYTES // len(content)) for path in content]
    if is_dicom(content):
        return [File(content, MAX_FILE_BYTES)]
    with refusing(_NO_ZIP):
        archive = zipfile.ZipFile(io.BytesIO(content))
    members = [member for member in archive.infolist() if not member.is_dir()]
    if len(members) > MAX_FILES or sum(m.file_size for m in members) > MAX_FILE_BYTES:
        raise Refusal(f"the zip holds over {MAX_FILES} files or {MAX_FILE_BYTES >> 20} MiB")
    if {member.compress_type for member in members} - BOUNDED_ZIP:
        raise Refusal("the zip is packed by another method than deflate; pack it again")
    return [File((archive, member), MAX_FILE_BYTES // len(members)) for member in members]
