"""Unpacking a download, if the disk has room."""

import shutil
import zipfile
import zlib
from pathlib import Path

from kneeml.errors import NO_ROOM, KneemlError
from kneeml.runtime.case import BOUNDED_ZIP
from kneeml.runtime.folders import list_files

MAX_MEMBERS, MAX_BYTES = 1_000_000, 2**37


def unzip(archive: Path, folder: Path) -> Path:
    with archive.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as opened:
                members = _checked(opened.infolist(), archive)
                need_room(sum(member.file_size for member in members), archive, folder.parent)
                folder.mkdir(exist_ok=True)
                opened.extractall(folder, members)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            RuntimeError,
            ValueError,
        ) as error:
            if getattr(error, "errno", None) in NO_ROOM:
                raise
            raise KneemlError(
                f"{archive} cannot be unpacked here: it is damaged, encrypted, or packed in a way "
                "that Python does not read. Unpack it with `7z x`, and give the folder. If that "
                "fails too, download it again."
            ) from None
    # Windows and macOS take a.png and A.png for one file, which would get both their labels.
    if len(list_files(folder)) < sum(not member.is_dir() for member in members):
        raise KneemlError(
            f"{archive} holds files whose names this system cannot tell apart, such as by letter "
            "case alone. Unpack it with `7z x`, which asks for new names, and give the folder."
        )
    inside = [path for path in folder.iterdir() if path.name != "__MACOSX"]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


def _checked(members: list[zipfile.ZipInfo], archive: Path) -> list[zipfile.ZipInfo]:
    for member in members:
        member.filename = member.filename.replace("\\", "/")  # As Windows can write them.
    names = {member.filename for member in members}
    faults = {
        f"holds over {MAX_MEMBERS:,} files": len(members) > MAX_MEMBERS,
        f"holds over {MAX_BYTES >> 30} GiB": sum(m.file_size for m in members) > MAX_BYTES,
        "names a file outside itself": any(n[:1] in "/" or ".." in n.split("/") for n in names),
        "holds two files of one name": len(names) < len(members),
        "is not packed by deflate": any(m.compress_type not in BOUNDED_ZIP for m in members),
    }
    if fault := next(filter(faults.get, faults), None):
        raise KneemlError(f"{archive} {fault}. Unpack it with `7z x`, and give the folder.")
    return members


def need_room(size: int, what: Path, where: Path) -> None:
    if size > (free := shutil.disk_usage(where).free):
        raise KneemlError(
            f"{what} needs {size / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free. "
            "Make room, or add a folder with --link."
        )
