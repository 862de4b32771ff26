"""OAI's tables of Kellgren-Lawrence grades, in each form that they are delivered in."""

import re
from pathlib import Path

import pandas as pd

from kneeml.data.readers.tables import TableForm, whole_number
from kneeml.errors import KneemlError
from kneeml.workspace.params.schema import Selection

TABLE_NAME = re.compile(r"(kxr_sq_bu\d\d|oai_kxrsemiquant01)\.(txt|csv|tsv|xlsx|sas7bdat)")
VISITS = {"00m": "V00", "12m": "V01", "24m": "V03", "36m": "V05", "48m": "V06"}
VISITS |= {"72m": "V08", "96m": "V10"}
_SIDES = {"1": "R", "right": "R", "r": "R", "2": "L", "left": "L", "l": "L"}
_COLUMNS = {
    "person": r"id|src_subject_id",
    "side": r"side",
    "project": r"readprj",
    "series": r"(v\d\d)?barcdbu|barcode",
    "grade": r"(v\d\d)?xrkl",
}


def read_grades(paths: list[Path], select: Selection) -> tuple[pd.DataFrame, list[str]]:
    """A row per knee and film: `person, series, side, visit, grade, reason`; and the reading.

    Most knees were read by several projects, which sometimes disagree. Project 15 counts up to 48
    months, and 37, which includes 42, after that.
    """
    tables, project = [_read(path, select) for path in paths], select.project
    rows = pd.concat([rows for rows, _ in tables], ignore_index=True)
    usual = rows["project"].isin(["37", "42"]).where(rows["visit"] > "V06", rows["project"] == "15")
    rows["counts"] = rows["project"] == str(project) if project else usual
    rows["grade"] = rows["grade"].where(rows["counts"] & (rows["grade"] != ""))
    knees = rows.groupby(["person", "series", "side"], as_index=False).agg(
        visit=("visit", "first"),
        grade=("grade", "first"),
        grades=("grade", "nunique"),
        counts=("counts", "any"),
    )
    knees["reason"] = ""
    knees.loc[knees["grades"] == 0, "reason"] = "blank grade"
    knees.loc[knees["grades"] > 1, "reason"] = "two grades from one reading project"
    knees.loc[~knees["counts"], "reason"] = "not read by the chosen project"
    return knees.drop(columns=["grades", "counts"]).fillna(""), [line for _, line in tables]


def _read(path: Path, select: Selection) -> tuple[pd.DataFrame, str]:
    table, file = pd.DataFrame(), f"Read {path.name}"
    if path.suffix.lower() == ".sas7bdat":
        table = _read_sas(path)
    elif opened := TableForm(["side"], check_encoding=False).read(path, select):
        table, file = opened.cells, opened.grid.describe()
    codes, roles = {}, []
    for name, pattern in _COLUMNS.items():
        columns = [c for c in table.columns if re.fullmatch(pattern, c)]
        if len(columns) != 1:
            raise KneemlError(
                f"{path} needs one column for the {name} ({pattern}), and has {len(columns)}. "
                "Use the table as OAI delivers it."
            )
        codes[name] = table[columns[0]].map(_code)
        roles.append(f"{name} from {columns[0]}")
    rows = pd.DataFrame(codes)
    # A visit's own table names it in the grade's column, as in V00XRKL.
    rows["visit"] = table["visit"].str.upper() if "visit" in table else columns[0][:3].upper()
    rows["side"] = rows["side"].map(lambda code: _SIDES.get(code.lower(), ""))
    if len(rows) and not re.search(r"\d{7}", rows["person"].iloc[0]):
        rows = rows.iloc[1:]  # NDA's second line describes the columns.
    for name, pattern, what in [
        ("person", r"\d{7}", "seven digits"),
        ("side", r"[LR]", "1 or 2"),
        ("series", r"\d*", "a barcode's digits; a spreadsheet may have rounded them"),
        ("visit", r"V\d\d", "a visit such as V00"),
    ]:
        if len(wrong := rows.index[~rows[name].str.fullmatch(pattern)]):
            raise KneemlError(
                f"{path}, row {wrong[0]}: the {name} is not {what}. Use the table as delivered."
            )
    # A barcode ends in its series' folder. Tables that hold it as a number lose its first zero.
    rows["series"] = rows["series"].str.zfill(8).str[-8:]
    return rows, f"{file}: {', '.join(roles)}. Its other columns are not used."


def _read_sas(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_sas(path, format="sas7bdat", encoding="latin-1")
    except Exception:  # pandas raises many kinds of error on damaged files.
        raise KneemlError(f"{path} is no readable SAS file. Download it again.") from None
    return table.rename(columns=str.lower).astype(str).fillna("").set_axis(table.index + 1)


def _code(cell: str) -> str:
    """`1` for `1: Right` or `1.0`, and blank for `.: Missing Form` or `.`."""
    code = cell.partition(":")[0].strip()
    return "" if re.fullmatch(r"\.[A-Z]?|NA|NULL", code) else whole_number(code)
