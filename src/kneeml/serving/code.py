"""The code that a package carries, so that an old champion keeps its behaviour."""

from pathlib import Path

from ..runtime.hashing import hash_files

TOP = Path(__file__).parents[1]
FOLDERS = ("core", "runtime", "serving")
"""Release 2 had no `core`. A folder that is absent adds nothing to the hash."""


def hash_code(top: Path = TOP) -> str:
    return hash_files(*(top / name for name in FOLDERS))
