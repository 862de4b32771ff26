"""What a reader finds in a folder, and what all readers need to find it."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from kneeml.data.manifest import column_of, prefixed
from kneeml.data.readers.tables import Table
from kneeml.runtime.folders import is_system_file, list_files

PHANTOM_MARK = "PHANTOMS.txt"
UNMATCHED = "unmatched.csv"
_SPLIT_WORDS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
SPLIT_OF = {word: split for split, words in _SPLIT_WORDS.items() for word in words}


@dataclass(frozen=True)
class Source:
    layout: str
    cases: pd.DataFrame
    """`case`, `file_*`, `label_*`, and any other columns of a manifest that the layout gives."""
    notes: list[str] = field(default_factory=list)
    tables: list[Path] = field(default_factory=list)
    """Files that were read for their labels."""
    sparse: bool = False
    """Whether so much of the folder is unused that only the cases' own files are copied."""
    table: Table | None = None
    """The user's own table, if the cases come from one."""
    reading: list[str] = field(default_factory=list)
    """How the tables were read. Unlike the notes, it is no warning, and stays out of reports."""
    studies: list[set[Path]] = field(default_factory=list)
    """For a table that names studies and no files, all the films that each row could mean."""
    unmatched: pd.DataFrame | None = None
    """For such a table, the rows and files that found no partner. It names patients."""

    def __post_init__(self) -> None:
        for name in ("reason", "reason_code"):
            self.cases[name] = column_of(self.cases, name).fillna("")


def named_files(cases: pd.DataFrame) -> set[Path]:
    named = cases[prefixed(cases, "file_")].fillna("").to_numpy().flat
    return {Path(path) for path in named if path}


def unused_files(folder: Path, cases: pd.DataFrame, tables: Sequence[Path] = ()) -> list[Path]:
    """The folder's files that are neither a case's nor a table in use, as paths within it."""
    # A table's paths have lost any `..` that the folder's still has.
    known = {_tidy(path) for path in (*named_files(cases), *tables, folder / PHANTOM_MARK)}
    return [
        path.relative_to(folder)
        for path in (list_files(folder) if folder.is_dir() else [])
        if (tidy := _tidy(path)) not in known and known.isdisjoint(tidy.parents)
    ]


def _tidy(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (keeps links)


def note_unused(files: Sequence[Path]) -> list[str]:
    """A note that counts them by kind, or none."""
    kinds = Counter(map(_kind, files))
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common(8))
    noun, verb = ("file", "is") if len(files) == 1 else ("files", "are")
    note = f"{len(files)} {noun} {verb} not part of a case, and {verb} not used ({counts})."
    return [note] if files else []


def passed_over(folder: Path, cases: pd.DataFrame) -> list[str]:
    """A note that counts, by kind, the folder's files that are part of no case."""
    return [f"In {folder}, {note}" for note in note_unused(unused_files(folder, cases))]


def _kind(path: Path) -> str:
    if is_system_file(path):
        return "system"
    # The end of a DICOM file's name is often a part of its UID.
    return path.suffix.lower() if path.suffix[1:2].isalpha() else "with no extension"
