"""The layouts that radiographs come in."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kneeml.case import Case
from kneeml.data.own_table import TableForm, locate, shared_columns
from kneeml.data.source import Source, visible_files
from kneeml.data.tables import whole_number
from kneeml.imaging.picture import SUFFIXES
from kneeml.imaging.pixels import digest
from kneeml.xray.data.folders import grade_of, read_folders
from kneeml.xray.inference.prepare import SIDE_OF, read_image

LAYOUTS = "OAI crops; one folder of images per KL grade; a table with columns `path` and `label`"
TABLE = TableForm(
    required=("path", "label"),
    aliases={
        "path": ("file", "filename", "file_name", "filepath", "file_path", "image", "image_path"),
        "label": ("grade", "kl", "kl_grade"),
        "side": ("laterality",),
    },
)


def read_source(place: Path) -> Source | None:
    if found := TABLE.find(place):
        return _read_table(*found)
    return read_folders(place) if place.is_dir() else None


def table_column(manifest_column: str) -> str:
    """What a user's table calls a column of the manifest."""
    return {"file_image": "path", "label_grade": "label"}.get(manifest_column, manifest_column)


def fingerprint(case: Case) -> dict[str, str]:
    return {"digest": digest(read_image(case))}


def find_cases(place: Path, inputs: Sequence[str]) -> pd.DataFrame:
    """The cases to score in a file or a folder, labelled or not."""
    paths = [place]
    if place.is_dir():
        paths = [path for path in visible_files(place) if path.suffix.lower() in SUFFIXES]
    return pd.DataFrame({"case": paths, "file_image": paths}, dtype=str)


def _read_table(path: Path, table: pd.DataFrame) -> Source:
    cases = shared_columns(table, ["path", "label", "side"])
    cases["case"] = [f"row {number}: {cell}" for number, cell in table["path"].items()]
    cases["label_grade"] = table["label"].map(_grade)
    if "side" in table:
        cases["side"] = table["side"].map(lambda word: SIDE_OF.get(word.lower(), word))
    cases["file_image"] = table["path"].map(lambda cell: locate(cell, path))
    return Source("table", cases, tables=[path])


def _grade(cell: str) -> str:
    return (grade_of(cell) if cell[:1].isalpha() else "") or whole_number(cell)
