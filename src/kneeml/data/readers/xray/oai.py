"""The OAI download as delivered: films, joined by barcode to its tables of readings."""

import re
from pathlib import Path

import pandas as pd

from kneeml.data.conventions.xray import ALLOWED
from kneeml.data.exclusions import leave_out
from kneeml.data.readers.source import Source
from kneeml.data.readers.tables import TableForm, whole_number
from kneeml.data.readers.xray.oarsi import OAI_NAMES, oarsi_grades
from kneeml.errors import KneemlError, Refusal
from kneeml.runtime.errors import Notice
from kneeml.runtime.folders import visible_files
from kneeml.runtime.imaging.dicom import open_dicom, text
from kneeml.runtime.xray.files import OAI_ARCHIVE
from kneeml.workspace.params.schema import Selection

KNEE_SERIES = "BILATERAL PA FIXED FLEXION KNEE"
# By the index's name: the columns with a series' path and its description.
_INDEXES = {
    "contents.csv": ("folder", "seriesdescription"),
    "image03.txt": ("image_file", "image_description"),
}
_FILM = re.compile(rf"(?:.*/)?(\d{{7}})/\d{{8}}/(?:(\d{{8}})/001(?:\.dcm)?|{OAI_ARCHIVE.pattern})")
_TABLE_NAME = re.compile(r"(kxr_sq_bu\d\d|oai_kxrsemiquant01)\.(txt|csv|tsv|xlsx|sas7bdat)")
VISITS = {"00m": "V00", "12m": "V01", "24m": "V03", "36m": "V05", "48m": "V06"}
VISITS |= {"72m": "V08", "96m": "V10"}
_SIDES = {"1": "R", "right": "R", "r": "R", "2": "L", "left": "L", "l": "L"}
_KNEE = ["person", "series", "side"]
_COLUMNS = {
    "person": r"id|src_subject_id",
    "side": r"side",
    "project": r"readprj",
    "series": r"(v\d\d)?barcdbu|barcode",
    **{name: rf"(v\d\d)?{column}" for name, column in OAI_NAMES.items()},
    "grade": r"(v\d\d)?xrkl",
}


def read_oai(root: Path, select: Selection) -> Source | None:
    files = visible_files(root)
    films = _find_films(files)
    tables = [path for path in files if _TABLE_NAME.fullmatch(path.name.lower())]
    if not tables and films.empty:
        return None
    if not tables:
        raise KneemlError(
            f"{root} holds OAI films and no grades. Put kxr_sq_bu00.txt (one for each visit) or "
            "oai_kxrsemiquant01.txt anywhere in it."
        )
    grades, reading = read_grades(tables, select)
    # An archive outside its person's folder is known by its barcode alone.
    owners = films["series"].map(dict(zip(grades["series"], grades["person"], strict=True)))
    films["person"] = films["person"].where(films["person"] != "", owners).fillna("")
    cases = grades.merge(films.drop_duplicates(["person", "series"]), "outer").fillna("")
    graded, there = cases["side"] != "", cases["file_image"] != ""
    counts = f"{(graded & there).sum()} graded knees match a film, {(graded & ~there).sum()} do not"
    if not (graded & there).any():
        raise KneemlError(
            f"{root}: {counts}, and it holds {len(films)} series. Baseline knee films come in the "
            "screening image package, which is probably the download that is missing."
        )

    indexes = [path for path in files if path.name.lower() in _INDEXES]
    described, sources = _descriptions(indexes, cases[graded & there], select)
    description = cases["series"].map(described).fillna("")
    cases["reason_code"] = cases["reason"].mask(cases["reason"] != "", "no_label")
    leave_out(cases, ~graded, Notice("no_label", "a series with no grade"))
    is_other = ~description.isin([KNEE_SERIES, ""])
    leave_out(cases, is_other, Notice("irrelevant", "not the knee series"))
    leave_out(cases, ~there, Notice("missing", "its film is not here"))
    if select.visits:
        chosen = cases["visit"].isin([_visit(name) for name in select.visits])
        leave_out(cases, graded & ~chosen, Notice("not_selected", "a visit that was not selected"))
    cases["case"] = cases["person"] + "/" + cases["series"]
    labels = {name: f"label_{name}" for name in ("grade", *OAI_NAMES)}
    cases = cases.rename(columns=labels | {"visit": "extra_visit"})
    notes = [f"{counts}. Series were told apart by {' and '.join(sources)}."]
    cases = cases.drop(columns="series")
    return Source("OAI films", cases, notes, tables + indexes, sparse=True, reading=reading)


def _find_films(files: list[Path]) -> pd.DataFrame:
    films: dict[tuple[str, str], str] = {}
    for path in files:
        if match := _FILM.fullmatch(path.as_posix()):
            films.setdefault((match[1], match[2] or match[3]), path.as_posix())
        elif archive := OAI_ARCHIVE.fullmatch(path.name):
            films.setdefault(("", archive[1]), path.as_posix())
    rows = [(*key, path) for key, path in films.items()]
    return pd.DataFrame(rows, columns=["person", "series", "file_image"], dtype=str)


def _descriptions(
    indexes: list[Path], wanted: pd.DataFrame, select: Selection
) -> tuple[dict[str, str], list[str]]:
    """Descriptions by series, and where they came from. Headers serve for those in no index."""
    described: dict[str, str] = {}
    sources = set()
    for path in sorted(indexes, key=lambda path: path.name.lower(), reverse=True):
        columns = _INDEXES[path.name.lower()]
        # The whole of image03.txt has over 30 million cells.
        form = TableForm(columns, only_required=True, check_encoding=False)
        if opened := form.read(path, select):
            table = opened.cells
            sources.add(path.name)
            series = table[columns[0]].str.extract(r"(\d{8})(?:\.tar\.gz|[/\\])?$")[0]
            described |= dict(zip(series, table[columns[1]].str.upper(), strict=True))
    for series_name, file in zip(wanted["series"], wanted["file_image"], strict=True):
        if series_name not in described:
            sources.add("folder names and DICOM headers")
            described[series_name] = _header_description(Path(file))
    return described, sorted(sources)


def _header_description(path: Path) -> str:
    """Blank for archives and damaged files, which the index judges when it decodes them."""
    try:
        return "" if path.suffix == ".gz" else text(open_dicom(path, False), "SeriesDescription")
    except Refusal:
        return ""


def _visit(name: str) -> str:
    visit = VISITS.get(name.lower(), name.upper())
    if visit not in VISITS.values():
        raise KneemlError(f"OAI has no graded visit {name}. Choose from {', '.join(VISITS)}.")
    return visit


def read_grades(paths: list[Path], select: Selection) -> tuple[pd.DataFrame, list[str]]:
    """A row per knee and film: `person, series, side, visit, grade, reason` and any OARSI grades.

    With them come lines on how the tables were read.

    Most knees were read by several projects, which sometimes disagree. Project 15 counts up to 48
    months, and 37, which includes 42, after that.
    """
    tables, project = [_grade_rows(path, select) for path in paths], select.project
    rows = pd.concat([rows for rows, _ in tables], ignore_index=True).fillna("")
    usual = rows["project"].isin(["37", "42"]).where(rows["visit"] > "V06", rows["project"] == "15")
    rows["counts"] = rows["project"] == str(project) if project else usual
    rows["grade"] = rows["grade"].where(rows["counts"] & (rows["grade"] != ""))
    knees = rows.groupby(_KNEE, as_index=False).agg(
        visit=("visit", "first"),
        grade=("grade", "first"),
        grades=("grade", "nunique"),
        counts=("counts", "any"),
    )
    knees["reason"] = ""
    knees.loc[knees["grades"] == 0, "reason"] = "blank grade"
    knees.loc[knees["grades"] > 1, "reason"] = "two grades from one reading project"
    knees.loc[~knees["counts"], "reason"] = "not read by the chosen project"
    oarsi, notes = _oarsi_by_knee(rows[rows["counts"]])
    knees = knees.drop(columns=["grades", "counts"]).merge(oarsi, "left", _KNEE)
    return knees.fillna(""), [*(line for _, line in tables), *notes]


def _oarsi_by_knee(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """A doubtful grade is missing, and the knee keeps its KL grade."""
    cells, notes = oarsi_grades(rows)
    knees, doubtful = rows[_KNEE].copy(), 0
    for name in cells.columns:
        is_given = cells[name] != ""
        grades = cells[name].where(is_given & cells[name].isin(ALLOWED[f"label_{name}"]))
        by_knee = grades.groupby([rows[key] for key in _KNEE])
        knees[name] = by_knee.transform("first").where(by_knee.transform("nunique") == 1)
        doubtful += (is_given & knees[name].isna()).sum()
    if doubtful:
        notes.append(
            f"{doubtful} OARSI grades count as missing: they are not 0 to 3, or one reading "
            "project gave the knee two."
        )
    return knees.drop_duplicates(_KNEE), notes


def _grade_rows(path: Path, select: Selection) -> tuple[pd.DataFrame, str]:
    table, file = pd.DataFrame(), f"Read {path.name}"
    if path.suffix.lower() == ".sas7bdat":
        table = _read_sas(path)
    elif opened := TableForm(["side"], check_encoding=False).read(path, select):
        table, file = opened.cells, opened.grid.describe()
    codes, roles = {}, []
    for name, pattern in _COLUMNS.items():
        columns = [c for c in table.columns if re.fullmatch(pattern, c)]
        if not columns and name in OAI_NAMES:
            continue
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
