"""The files that a table's cells name, wherever the table was written."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import pandas as pd

from kneeml.errors import KneemlError
from kneeml.runtime.folders import is_system_file


class Locator:
    """Windows and macOS ignore letter case and spell accents their own way. Drives are gone."""

    def __init__(self, table: Path, folder: Path | None = None) -> None:
        self.table, self.folder = table, folder or table.parent
        self._below = 0
        self._adapted: set[str] = set()
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def __call__(self, cell: str) -> str:
        written = os.path.normpath(self.folder / cell.replace("\\", "/")) if cell else ""
        if not cell or os.path.lexists(written):
            return written
        windows = PureWindowsPath(cell)
        if windows.drive:
            ends = (windows.parts[first:] for first in range(1, len(windows.parts)))
            fitting = {path for end in ends for path in self._alike(self.folder, end)}
        else:
            fitting = set(self._alike(Path(), Path(written).parts))
        if len(fitting) != 1:
            return written
        self._adapted.add(cell)
        return os.path.normpath(fitting.pop())

    def column(self, cells: "pd.Series[str]") -> "pd.Series[str]":
        """Each cell's file. If none is where the table says, they are looked for in subfolders."""
        files = cells.map(self)
        if not any(files) or any(map(os.path.lexists, files)):
            return files
        by_name = defaultdict(list)
        for path in files_below(self.folder):
            by_name[_plain(path.name)].append(path)
        for number, cell in cells.items():
            end = "/" + _plain(cell.replace("\\", "/")).removeprefix("./")
            alike = by_name.get(end.rpartition("/")[2], [])
            fitting = [path for path in alike if _plain(path.as_posix()).endswith(end)]
            if len(fitting) > 1:
                raise KneemlError(
                    f"{self.table}, row {number}: its file is not beside the table, and "
                    f"{len(fitting)} subfolders hold one of that name. Put the folder in the paths."
                )
            if fitting:
                files.at[number] = os.path.normpath(fitting[0])
                self._below += 1
        return files

    def notes(self) -> list[str]:
        notes = []
        if self._adapted:
            notes.append(
                f"{len(self._adapted)} paths do not exist as written. Each fits one file, apart "
                "from letter case, the encoding of accents and spaces, or a Windows drive and its "
                "folders, and that is used."
            )
        if self._below:
            notes.append(
                f"{self._below} files are not beside the table. Each is in one subfolder, and is "
                "taken from there."
            )
        return notes

    def _alike(self, start: Path, parts: tuple[str, ...]) -> list[Path]:
        paths = [start]
        for part in parts:
            paths = [path for folder in paths for path in self._named(folder, part)]
        return paths

    def _named(self, folder: Path, name: str) -> list[Path]:
        if os.path.lexists(folder / name):
            return [folder / name]
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            for path in folder.glob("*"):
                self._listings[folder][_plain(path.name)].append(path)
        return self._listings[folder].get(_plain(name), [])


def files_below(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        # A workspace holds copies of the same files.
        is_workspace = ".dvc" in folders and Path(parent) != folder
        folders[:] = [f for f in folders if not is_workspace and not is_system_file(Path(f))]
        yield from (Path(parent, name) for name in names)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("\N{NO-BREAK SPACE}", " ")
