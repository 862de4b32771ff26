"""The layouts that radiographs come in."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kneeml.case import Case
from kneeml.data.locating import Locator
from kneeml.data.own_table import TableForm, shared_columns
from kneeml.data.source import Source
from kneeml.data.tables import whole_number
from kneeml.imaging.pixels import digest
from kneeml.params.schema import Selection
from kneeml.xray.data.boxes import box_in_row
from kneeml.xray.data.folders import grade_of, read_folders
from kneeml.xray.data.images import image_files
from kneeml.xray.data.oai_films import read_oai
from kneeml.xray.inference.geometry import SIDE_OF, Box
from kneeml.xray.inference.prepare import read_film

LAYOUTS = "OAI crops or films; a folder of images per KL grade; a table with `path` and `label`"
TABLE = TableForm(
    required=("path", "label"),
    aliases={
        "path": ("file", "filename", "file_name", "filepath", "file_path", "image", "image_path"),
        "label": ("grade", "kl", "kl_grade"),
        "side": ("laterality",),
    },
)


def read_source(place: Path, select: Selection) -> Source | None:
    if found := TABLE.find(place):
        return _read_table(*found)
    return (read_oai(place, select) or read_folders(place)) if place.is_dir() else None


def table_column(manifest_column: str) -> str:
    """What a user's table calls a column of the manifest."""
    return {"file_image": "path", "label_grade": "label"}.get(manifest_column, manifest_column)


def fingerprint(case: Case) -> dict[str, str]:
    film = read_film(case)
    header = f"{film.aspect:g} {film.side}".strip()
    # The header's part is apart, so that a copy in another format is still seen as a copy.
    return {"digest": digest(film.to_grey(film.stored)), "header": header}


def find_cases(place: Path, inputs: Sequence[str]) -> pd.DataFrame:
    """The cases to score in a file or a folder, labelled or not."""
    paths = image_files(place) if place.is_dir() else [place]
    return pd.DataFrame({"case": paths, "file_image": paths}, dtype=str)


def arrivals(folder: Path, inputs: Sequence[str]) -> list[pd.DataFrame]:
    """The cases in a folder that new ones are dropped into."""
    return [find_cases(folder, inputs)]


def _read_table(path: Path, table: pd.DataFrame) -> Source:
    cases = shared_columns(table, ["path", "label", "side", *Box._fields])
    cases["case"] = [f"row {number}: {cell}" for number, cell in table["path"].items()]
    cases["label_grade"] = table["label"].map(_grade)
    if "side" in table:
        cases["side"] = table["side"].map(lambda word: SIDE_OF.get(word.lower(), word))
    if "x1" in table:
        rows = table.to_dict("index")
        cases["box"] = [box_in_row(row, f"{path}, row {number}") for number, row in rows.items()]
    cases["file_image"] = table["path"].map(locate := Locator(path))
    return Source("table", cases, locate.notes(), [path])


def _grade(cell: str) -> str:
    return (grade_of(cell) if cell[:1].isalpha() else "") or whole_number(cell)
