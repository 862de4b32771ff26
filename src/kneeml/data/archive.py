"""Unpacking a download, if the disk has room."""

import shutil
import zipfile
import zlib
from pathlib import Path

from kneeml.errors import KneemlError


def unzip(archive: Path, folder: Path) -> Path:
    try:
        with zipfile.ZipFile(archive) as opened:
            need_room(sum(member.file_size for member in opened.infolist()), archive, folder.parent)
            opened.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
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
