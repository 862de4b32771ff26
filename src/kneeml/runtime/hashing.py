"""Hashing files, and the code that a package carries so that it keeps its behaviour."""

import hashlib
from pathlib import Path

TOP = Path(__file__).parents[1]
FOLDERS = ("core", "runtime", "serving")
"""Release 2 had no `core`. A folder that is absent adds nothing to the hash."""
# Python and file browsers add these to any folder that they open.
_ADDED_LATER = ("__pycache__", ".DS_Store", "._", "Thumbs.db", "desktop.ini")


def digest(path: Path) -> bytes:
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        # In large parts, since a thread waits its turn again after each.
        while part := file.read(2**22):
            hashed.update(part)
    return hashed.digest()


def hash_files(*places: Path, without: str = "") -> str:
    hashed = hashlib.sha256()
    for place in places:
        paths = place.rglob("*") if place.is_dir() else [place]
        for path in sorted(paths, key=lambda path: path.parts):  # Windows would ignore letter case.
            name = path.relative_to(place)
            is_added = any(part.startswith(_ADDED_LATER) for part in name.parts)
            if path.is_file() and path.name != without and not is_added:
                hashed.update(name.as_posix().encode())
                hashed.update(digest(path))
    return hashed.hexdigest()[:16]


def hash_code(top: Path = TOP) -> str:
    return hash_files(*(top / name for name in FOLDERS))
