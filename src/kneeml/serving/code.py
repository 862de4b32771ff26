"""The code that a package carries, so that an old champion keeps its behaviour."""

from pathlib import Path

from ..runtime.hashing import hash_files

TOP = Path(__file__).parents[1]
FOLDERS = ("runtime", "serving")


def hash_code(top: Path = TOP) -> str:
    return hash_files(*(top / name for name in FOLDERS))
