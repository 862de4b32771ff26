"""Releases 1 and 2 took a table that was not Unicode for Windows-1252."""

import codecs
from collections.abc import Callable
from pathlib import Path

_TEXT = (".csv", ".tsv", ".txt")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def needs_cp1252(folder: Path, read_as_cp1252: Callable[[Path], object]) -> bool:
    """Whether a data set with no `select.encoding` needs one, in order to be read as it was.

    `read_as_cp1252` gives None for a file that is not its table, such as a README. The tables of
    OAI and MRNet need none, since only their codes are read.
    """
    files = [
        path
        for path in folder.glob("[!.]*")
        if path.suffix.lower() in _TEXT and not path.name.startswith("~$")
    ]
    return any(was_cp1252(path) and read_as_cp1252(path) for path in files)


def was_cp1252(path: Path) -> bool:
    """A corrections file of which this holds must be saved again as UTF-8."""
    data = path.read_bytes() if path.is_file() else b""
    return not data.startswith(_MARKS) and not _fits(data, "utf-8") and _fits(data, "cp1252")


def _fits(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True
