"""From one row of a table of cases to the case itself. It needs no pandas."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kneeml.runtime.case import Case, Content, Contents, read_content

OPTIONS = ("side", "box")


def files_of(row: Mapping[Any, str]) -> dict[str, str]:
    """By input, such as `image`."""
    return {k.removeprefix("file_"): v for k, v in row.items() if k.startswith("file_") and v}


def options_of(row: Mapping[Any, str]) -> dict[str, str]:
    return {key: row[key].strip() for key in OPTIONS if row.get(key)}


def _content(cell: str | bytes) -> Content:
    """A case that was given in memory holds its bytes in place of a path."""
    return cell if isinstance(cell, bytes) else read_content(Path(cell))


class CaseReader:
    """Reads rows' files, once for neighbouring rows that name the same ones."""

    def __init__(self) -> None:
        self._paths: dict[str, str] = {}
        self._case = Case({})

    def read(self, row: Mapping[Any, str]) -> Case:
        if (paths := files_of(row)) != self._paths:
            self._case = Case(Contents({name: _content(cell) for name, cell in paths.items()}))
            self._paths = paths
        return replace(self._case, options=options_of(row), source=row.get("case", ""))
