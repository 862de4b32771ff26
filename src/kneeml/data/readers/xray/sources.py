"""The layouts that radiographs come in."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kneeml.data.conventions.xray import ALLOWED
from kneeml.data.readers.locating import Locator
from kneeml.data.readers.new_source import cases_to_score
from kneeml.data.readers.own_table import (
    BLIND_ALIASES,
    SHARED_ROLES,
    TableForm,
    case_rows,
    shared_columns,
)
from kneeml.data.readers.reading import describe_table
from kneeml.data.readers.recognising import not_taken_up
from kneeml.data.readers.source import Source
from kneeml.data.readers.tables import Table, whole_number
from kneeml.data.readers.xray.boxes import boxes_in_rows, no_numbers
from kneeml.data.readers.xray.folders import grade_of, read_folders
from kneeml.data.readers.xray.images import image_files
from kneeml.data.readers.xray.oai_films import read_oai
from kneeml.runtime.case import SIDE_OF, Case
from kneeml.runtime.xray.geometry import Box
from kneeml.runtime.xray.prepare import read_film
from kneeml.workspace.params.schema import AS_IT_IS, Selection

LAYOUTS = "OAI crops or films; a folder of images per KL grade; a table with `path` and `label`"
TABLE = TableForm(
    required=("path", "label"),
    aliases={
        "path": ("file", "filename", "file_name", "filepath", "file_path", "image", "image_path"),
        "label": ("grade", "kl", "kl_grade"),
        "side": ("laterality",),
        "blind": BLIND_ALIASES,
    },
    optional=(*SHARED_ROLES, "side", *Box._fields),
)
_UNLABELLED = TableForm(
    required=("path",),
    aliases={role: TABLE.aliases[role] for role in ("path", "side")},
    optional=("label", *TABLE.optional),
)


def read_source(place: Path, select: Selection) -> Source | None:
    if table := TABLE.find(place, select):
        source = _read_table(table)
        return replace(source, notes=source.notes + not_taken_up(table, TABLE))
    # Folders never stand in for a table whose chosen sheet or columns are gone.
    if not place.is_dir() or select.columns:
        return None
    return read_oai(place, select) or (None if select.sheet else read_folders(place))


def table_column(manifest_column: str) -> str:
    """What a user's table calls a column of the manifest."""
    return {"file_image": "path", "label_grade": "label"}.get(manifest_column, manifest_column)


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
    grades = table.cells.get("label", pd.Series("", table.cells.index)).map(_grade)
    odd = ~grades.isin(ALLOWED["label_grade"]) | no_numbers(table.cells)
    cells, passed = case_rows(table, ["path"], odd)
    taken = ["path", "label", "side", *Box._fields]
    cases = shared_columns(table, cells, taken)
    cases["case"] = [f"row {number}: {cell}" for number, cell in cells["path"].items()]
    cases["label_grade"] = grades
    if "side" in cells:
        cases["side"] = cells["side"].map(lambda word: SIDE_OF.get(word.lower(), word))
    if "x1" in cells:
        cases["box"] = boxes_in_rows(cells, table.path)
    locate = Locator(table.path)
    cases["file_image"] = locate.column(cells["path"])
    notes = [*passed, *locate.notes()]
    used = [name for name in taken if "x1" in cells or name not in Box._fields]
    reading = describe_table(table, cases, [*used, *SHARED_ROLES])
    return Source("table", cases, notes, [table.path], table=table, reading=reading)


def _grade(cell: str) -> str:
    return (grade_of(cell) if cell[:1].isalpha() else "") or whole_number(cell)
