"""The layouts that radiographs come in."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kneeml.data.conventions.xray import ALLOWED
from kneeml.data.manifest import column_of
from kneeml.data.readers.own_table import SHARED_ALIASES, SHARED_ROLES, case_rows, table_source
from kneeml.data.readers.recognising import Settle, as_stored, cases_to_score
from kneeml.data.readers.source import Source
from kneeml.data.readers.tables import Table, TableForm, whole_number
from kneeml.data.readers.xray.boxes import boxes_in_rows, no_numbers
from kneeml.data.readers.xray.folders import grade_of, read_folders
from kneeml.data.readers.xray.images import image_files
from kneeml.data.readers.xray.oai import read_oai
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
        **SHARED_ALIASES,
    },
    optional=(*SHARED_ROLES, "side", *Box._fields),
)
_UNLABELLED = TableForm(
    required=("path",),
    aliases={role: TABLE.aliases[role] for role in ("path", "side", "person")},
    optional=("label", *TABLE.optional),
)


def read_source(place: Path, select: Selection, settle: Settle = as_stored) -> Source | None:
    if table := TABLE.find(place, select):
        return _read_table(settle(table))
    # Folders never stand in for a table whose chosen sheet or columns are gone.
    if not place.is_dir() or select.columns:
        return None
    return read_oai(place, select) or (None if select.sheet else read_folders(place))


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
    grades = column_of(table.cells, "label").map(_grade)
    odd = ~grades.isin(ALLOWED["label_grade"]) | no_numbers(table.cells)
    cells, notes = case_rows(table, ["path"], odd)
    columns = {"label_grade": grades}
    if "side" in cells:
        columns["side"] = cells["side"].map(lambda word: SIDE_OF.get(word.lower(), word))
    if "x1" in cells:
        columns["box"] = boxes_in_rows(cells, table.path)
    taken = ["path", "label", "side", *(Box._fields if "x1" in cells else ())]
    return table_source(table, columns, cells["path"].to_frame("image"), taken, notes)


def _grade(cell: str) -> str:
    return (grade_of(cell) if cell[:1].isalpha() else "") or whole_number(cell)
