"""Unpacking a download, if the disk has room."""

import shutil
import zipfile
import zlib
from pathlib import Path

from kneeml.errors import KneemlError

MAX_MEMBERS, MAX_BYTES = 1_000_000, 2**37


def unzip(archive: Path, folder: Path) -> Path:
    try:
        with zipfile.ZipFile(archive) as opened:
            members = opened.infolist()
            size = sum(member.file_size for member in members)
            if len(members) > MAX_MEMBERS or size > MAX_BYTES:
                raise KneemlError(
                    f"{archive} holds over {MAX_MEMBERS:,} files or {MAX_BYTES >> 30} GiB. "
                    "Unpack it yourself, and give the folder."
                )
            need_room(size, archive, folder.parent)
            for member in members:
                member.filename = member.filename.replace("\\", "/")  # As Windows can write them.
                if member.filename.startswith("/") or ".." in member.filename.split("/"):
                    raise KneemlError(f"{archive} names a file outside itself. Pack it again.")
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise KneemlError(f"{archive} is not packed by deflate. Add it unpacked.")
            folder.mkdir(exist_ok=True)
            opened.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        raise KneemlError(
            f"{archive} is damaged or encrypted. Download it again, or add it unpacked."
        ) from None
    inside = [path for path in folder.iterdir() if path.name != "__MACOSX"]
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


def need_room(size: int, what: Path, where: Path) -> None:
    if size > (free := shutil.disk_usage(where).free):
        raise KneemlError(
            f"{what} needs {size / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free. "
            "Make room, or add a folder with --link."
        )
