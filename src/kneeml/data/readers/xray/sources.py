"""The layouts that radiographs come in."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kneeml.core.target import OARSI_TARGETS
from kneeml.data.conventions.xray import ALLOWED
from kneeml.data.manifest import column_of
from kneeml.data.readers.own_table import SHARED_ALIASES, SHARED_ROLES, case_rows, table_source
from kneeml.data.readers.recognising import Settle, as_stored, cases_to_score
from kneeml.data.readers.several_readers import reading_columns, with_readings, with_rows_combined
from kneeml.data.readers.source import Source
from kneeml.data.readers.tables import Table, TableForm, whole_number
from kneeml.data.readers.xray.boxes import boxes_in_rows, no_numbers
from kneeml.data.readers.xray.folders import grade_of, read_folders
from kneeml.data.readers.xray.label_columns import STUDY_KEYS, LabelForm, by_knee, label_roles
from kneeml.data.readers.xray.matching import with_films
from kneeml.data.readers.xray.oai import read_oai
from kneeml.data.readers.xray.oarsi import oarsi_grades
from kneeml.runtime.case import SIDE_OF, Case
from kneeml.runtime.xray.files import image_files
from kneeml.runtime.xray.geometry import Box
from kneeml.runtime.xray.prepare import read_film
from kneeml.workspace.params.schema import AS_IT_IS, Selection

LAYOUTS = "OAI crops or films; a folder of images per KL grade; a table of films and KL grades"
_LABELLED = LabelForm(
    required=("path", "label"),
    aliases={
        "path": ("file", "filename", "file_name", "filepath", "file_path", "image", "image_path"),
        "label": ("grade", "kl", "kl_grade"),
        "side": ("laterality",),
        **SHARED_ALIASES,
    },
    optional=(*SHARED_ROLES, "side", *Box._fields, *OARSI_TARGETS),
)
TABLE: TableForm = _LABELLED
_TARGETS = {"grade": "grade", "label": "grade"} | {name: name for name in OARSI_TARGETS}
_UNLABELLED = TableForm(
    required=("path",),
    aliases={role: TABLE.aliases[role] for role in ("path", "side", "person")},
    optional=("label", *TABLE.optional),
)


def read_source(place: Path, select: Selection, settle: Settle = as_stored) -> Source | None:
    # Folders never stand in for a table whose chosen sheet or columns are gone.
    table, is_download = TABLE.find(place, select), place.is_dir() and not select.columns
    if not table and is_download and (source := read_oai(place, select)):
        return source
    if not table and settle is not as_stored:
        table = replace(_LABELLED, recognises=True).find(place, select)
    if table:
        table = settle(table)
        knees = with_readings(table, by_knee(table, _read_table(table), _grade), _TARGETS, _clean)
        return with_rows_combined(table, with_films(table, knees))
    return read_folders(place) if is_download and not select.sheet else None


def fingerprint(case: Case) -> dict[str, str]:
    return read_film(case).fingerprint()


def find_cases(place: Path, inputs: Sequence[str], select: Selection = AS_IT_IS) -> pd.DataFrame:
    """The cases to score in a file, a folder or a table, labelled or not."""
    # A folder stands for its images, unless options for a table are given.
    if place.is_file() or select != AS_IT_IS:
        cases = cases_to_score(place, select, _UNLABELLED, _read_table)
        if cases is not None:
            return cases
    paths = image_files(place) if place.is_dir() else [place]
    return pd.DataFrame({"case": paths, "file_image": paths}, dtype=str)


def arrivals(
    folder: Path, inputs: Sequence[str], select: Selection = AS_IT_IS
) -> list[pd.DataFrame]:
    """The cases in a folder that new ones are dropped into."""
    return [find_cases(folder, inputs, select)]


def _read_table(table: Table) -> Source:
    """A case for each row. `by_knee` gives the grade where several columns hold it."""
    labels = label_roles(table.form) or ["label"]
    grades = table.cells.reindex(columns=labels, fill_value="").map(_grade)
    odd = ~grades.isin(ALLOWED["label_grade"]).any(axis="columns") | no_numbers(table.cells)
    has_paths = "path" in table.form.required
    cells, notes = case_rows(table, ["path"], odd) if has_paths else (table.cells, table.notes)
    oarsi, rounded = oarsi_grades(cells)
    notes, columns = notes + rounded, {"label_grade": grades[labels[0]]}
    columns |= {f"label_{name}": oarsi[name] for name in oarsi.columns}
    if "side" in cells:
        columns["side"] = cells["side"].map(lambda word: SIDE_OF.get(word.lower(), word))
    if has_boxes := "x1" in cells and "x1" in table.form.roles:
        columns["box"] = boxes_in_rows(cells, table.path)
    taken = ["path", *labels, "side", *oarsi.columns, *(Box._fields if has_boxes else ())]
    taken += [] if has_paths else STUDY_KEYS
    files = column_of(cells, "path").to_frame("image")
    return table_source(table, columns, files, taken, notes, reading_columns(table, _TARGETS))


def _clean(target: str, cells: "pd.Series[str]") -> "pd.Series[str]":
    return (
        cells.map(_grade) if target == "grade" else oarsi_grades(cells.to_frame(target))[0][target]
    )


def _grade(cell: str) -> str:
    return (grade_of(cell) if cell[:1].isalpha() else "") or whole_number(cell)
