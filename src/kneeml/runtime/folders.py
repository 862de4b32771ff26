"""The files in a user's folder."""

import os
from pathlib import Path

from .errors import KneemlError

_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}


def list_files(folder: Path) -> list[Path]:
    """Every file below, sorted. Linked folders are refused, since DVC would not hash them."""
    files = []
    for parent, folders, names in os.walk(folder):
        if links := [name for name in folders if Path(parent, name).is_symlink()]:
            raise KneemlError(
                f"{Path(parent, links[0])} is a link to a folder, which DVC would not version. "
                "Put the folder itself there."
            )
        files += [Path(parent, name) for name in names]
    return sorted(files, key=lambda path: path.parts)  # Windows would ignore letter case.


def is_system_file(relative: Path) -> bool:
    return any(p.startswith((".", "~$")) or p.lower() in _SYSTEM_NAMES for p in relative.parts)


def visible_files(folder: Path) -> list[Path]:
    return [path for path in list_files(folder) if not is_system_file(path.relative_to(folder))]
