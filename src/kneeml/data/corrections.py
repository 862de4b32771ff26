"""The user's corrections to a data set: a knee's box or side, or a case to drop."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import pandas as pd

from kneeml.data.readers.tables import Table, TableForm, whole_number
from kneeml.errors import KneemlError
from kneeml.runtime.answer import EDGES

Options = Callable[[Mapping[Any, str], str], dict[str, str]]
"""From a row and its place in the file to the options that it sets."""
_DROP = dict.fromkeys(("", "0", "no", "n", "false"), "")
_DROP |= dict.fromkeys(("1", "yes", "y", "true", "x", "drop"), "yes")
_REMARK = re.compile(r"(note|comment|remark|reason|why)\w*")


@dataclass(frozen=True)
class Line:
    where: str
    row: int
    name: str
    changes: dict[str, str]

    def names(self, case: str) -> bool:
        case = _as_typed(case)
        is_number = self.name.isdecimal() and self.name.lstrip("0") == case.lstrip("0")
        return is_number or self.name in (case, f"[{case}]")


def correction_cells(
    name: str, side: str = "", box: Sequence[object] = (), dropped: bool = False
) -> dict[str, str]:
    """Brackets keep a spreadsheet from taking a name for a number or a formula."""
    cells = {"case": name if name[:1].isalpha() else f"[{name}]", "side": side}
    cells |= dict(zip(EDGES, map(str, box or [""] * 4), strict=True))
    return cells | {"drop": "yes" if dropped else ""}


def as_line(cells: Mapping[str, str], header: str) -> str:
    """With every comma, so that what is typed at its end lands under `drop`."""
    csv.writer(line := io.StringIO()).writerow(cells[name] for name in header.split(","))
    return line.getvalue().rstrip()


def open_corrections(path: Path) -> Table:
    table = TableForm(["case"], {"case": ("image", "exam")}, check_encoding=False).read(path)
    if table is None:
        raise KneemlError(f"{path} has no `case` column. Restore its header, or delete the file.")
    if line := table.grid.undecodable_line:  # No option names the encoding of corrections.
        raise KneemlError(f"{path}, line {line}: it is not UTF-8. Save the file as CSV UTF-8.")
    return table


def read_corrections(path: Path, cases: pd.DataFrame, options: Options) -> pd.DataFrame:
    """For each case, `dropped` and a `corrected_*` column per option; blank where it has none."""
    corrections = match_lines(read_lines(path, options), cases)
    table = pd.DataFrame(list(corrections.values()), list(corrections), dtype=str)
    columns = sorted({"dropped", *table.columns})
    return table.reindex(index=cases.index, columns=columns, fill_value="").fillna("")


def read_lines(
    path: Path, options: Options, header: str = "case,side,x1,y1,x2,y2,drop"
) -> list[Line]:
    table = open_corrections(path)
    unknown = [
        written
        for name, written in table.headers.items()
        if name not in header.split(",") and not _REMARK.fullmatch(name) and any(table.cells[name])
    ]
    if unknown := unknown + table.unnamed:
        raise KneemlError(
            f"{path}: {', '.join(unknown)} would be ignored. The columns are {header}, and any "
            "whose name begins with `note`. To change a label, change it in the data."
        )
    lines = []
    for number, row in table.cells.to_dict("index").items():
        where, drop = f"{path}, row {number}", _DROP.get(whole_number(row.get("drop", "")).lower())
        if not row["case"]:
            raise KneemlError(f"{where}: it names no case. Copy one from the contact sheet.")
        changes = {f"corrected_{key}": text for key, text in options(row, where).items() if text}
        if drop is None:
            raise KneemlError(f"{where}: write yes or nothing under `drop`.")
        if not changes and not drop:
            raise _changes_nothing(where)
        name = _as_typed(row["case"])
        lines.append(Line(where, cast(int, number), name, changes | {"dropped": drop}))
    return lines


def match_lines(lines: list[Line], cases: pd.DataFrame) -> dict[Any, dict[str, str]]:
    """The changes to each case that a line names, by its index."""
    corrections: dict[Any, dict[str, str]] = {}
    for line in lines:
        where, changes, named = line.where, line.changes, _named(line, cases)
        if "side" in named and "corrected_side" in changes:
            named = named[named["side"].isin([changes["corrected_side"], ""])]
        if named.empty:
            raise KneemlError(
                f"{where}: no case has this name and side. Copy them from the contact sheet."
            )
        if len(named) > 1 and "corrected_box" in changes:
            raise KneemlError(f"{where}: this film has two knees. Give the box's side.")
        only_side = not changes["dropped"] and "corrected_box" not in changes
        if only_side and "side" in named and all(named["side"]):
            raise _changes_nothing(where)
        if any(index in corrections for index in named.index):
            raise KneemlError(f"{where}: an earlier row corrects the same case. Keep one.")
        corrections |= dict.fromkeys(named.index, changes)
    return corrections


def _named(line: Line, cases: pd.DataFrame) -> pd.DataFrame:
    """Spreadsheets take the zeros off a name such as 0012. One in brackets is meant exactly."""
    name, names = line.name, cases["name"].map(_as_typed)
    if name.startswith("[") and name.endswith("]") and name not in set(names):
        return cases[names == name[1:-1]]
    alike = cases[names.str.lstrip("0") == name.lstrip("0")]
    if alike["name"].nunique() > 1:
        raise KneemlError(
            f"{line.where}: {alike['name'].nunique()} cases have this name, apart from leading "
            "zeros. Put the one that you mean in square brackets, as in [007.png]."
        )
    return alike if name.isdecimal() else cases[names == name]


def _as_typed(name: str) -> str:
    """macOS spells accents its own way, and a browser shows any line break as a line feed."""
    return re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", name))


def _changes_nothing(where: str) -> KneemlError:
    return KneemlError(
        f"{where}: this line changes nothing. Write yes under `drop` (the last cell, after every "
        "comma of the header), correct something, or delete the line."
    )
