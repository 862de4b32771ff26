"""The OAI download as delivered: films, joined to their grades by barcode."""

import re
from pathlib import Path

import pandas as pd

from kneeml.data.readers.source import Source, visible_files
from kneeml.data.readers.tables import TableForm
from kneeml.data.readers.xray.images import OAI_ARCHIVE
from kneeml.data.readers.xray.oai_grades import TABLE_NAME, VISITS, read_grades
from kneeml.data.reasons import leave_out
from kneeml.errors import KneemlError, Refusal
from kneeml.runtime.errors import Notice
from kneeml.runtime.imaging.dicom import open_dicom, text
from kneeml.workspace.params.schema import Selection

KNEE_SERIES = "BILATERAL PA FIXED FLEXION KNEE"
# By the index's name: the columns with a series' path and its description.
_INDEXES = {
    "contents.csv": ("folder", "seriesdescription"),
    "image03.txt": ("image_file", "image_description"),
}
_FILM = re.compile(rf"(?:.*/)?(\d{{7}})/\d{{8}}/(?:(\d{{8}})/001(?:\.dcm)?|{OAI_ARCHIVE.pattern})")


def read_oai(root: Path, select: Selection) -> Source | None:
    files = visible_files(root)
    films = _find_films(files)
    tables = [path for path in files if TABLE_NAME.fullmatch(path.name.lower())]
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
    cases = cases.rename(columns={"grade": "label_grade", "visit": "extra_visit"})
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
