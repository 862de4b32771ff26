"""A radiograph inside gzip: by itself, or in a tar.gz, which is how NDA delivers an OAI film."""

import gzip
import tarfile
from io import BytesIO
from itertools import islice

from ..case import MAX_FILE_BYTES
from ..errors import Refusal, refusing
from .dicom import is_dicom

_MAX_MEMBERS = 100
_TOO_LARGE = "the archive is cut short, or too large to be one film; unpack it"


def is_gzip(start: bytes) -> bool:
    return start[:2] == b"\x1f\x8b"


def is_tar(start: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(start[: tarfile.BLOCKSIZE], "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return True


@refusing("the archive is damaged or cut short; download it again")
def unpack(data: bytes) -> bytes:
    # A gzip file ends with its unpacked size, which may be false.
    if int.from_bytes(data[-4:], "little") > MAX_FILE_BYTES:
        raise Refusal(_TOO_LARGE)
    unpacked = gzip.GzipFile(fileobj=BytesIO(data)).read(MAX_FILE_BYTES)
    if len(unpacked) == MAX_FILE_BYTES:
        raise Refusal(_TOO_LARGE)
    return _only_dicom(unpacked) if is_tar(unpacked) else unpacked


def _only_dicom(tar: bytes) -> bytes:
    with tarfile.open(fileobj=BytesIO(tar), mode="r:") as archive:
        members = list(islice(archive, _MAX_MEMBERS + 1))
    if len(members) > _MAX_MEMBERS:
        raise Refusal(f"the archive holds over {_MAX_MEMBERS} files; unpack it")
    members = [m for m in members if m.isfile() and not m.issparse()]
    dicoms = list(filter(is_dicom, (tar[m.offset_data : m.offset_data + m.size] for m in members)))
    if len(dicoms) != 1:
        raise Refusal(f"the archive holds {len(dicoms)} DICOM files, not one; unpack it")
    return dicoms[0]
