"""The files that a table's cells name, wherever the table was written."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path, PureWindowsPath


class Locator:
    """Windows and macOS ignore letter case and spell accents their own way. Drives are gone."""

    def __init__(self, table: Path) -> None:
        self.folder = table.parent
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

    def notes(self) -> list[str]:
        note = (
            f"{len(self._adapted)} paths do not exist as written. Each fits one file, apart from "
            "letter case, accents' encoding or a Windows drive and its folders, and that is used."
        )
        return [note] * bool(self._adapted)

    def _alike(self, start: Path, parts: tuple[str, ...]) -> list[Path]:
        found = [start]
        for part in parts:
            found = [path for folder in found for path in self._named(folder, part)]
        return found

    def _named(self, folder: Path, name: str) -> list[Path]:
        if os.path.lexists(folder / name):
            return [folder / name]
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            for path in folder.glob("*"):
                self._listings[folder][_plain(path.name)].append(path)
        return self._listings[folder].get(_plain(name), [])


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
