"""Films with a user's own boxes, for training a detector: a table, or YOLO text files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.data.manifest import column_of
from kneeml.data.readers.locating import Locator
from kneeml.data.readers.own_table import case_rows
from kneeml.data.readers.recognising import Settle, as_stored
from kneeml.data.readers.source import Source
from kneeml.data.readers.tables import TableForm
from kneeml.errors import KneemlError, Refusal
from kneeml.runtime.folders import visible_files
from kneeml.runtime.xray.files import image_files
from kneeml.runtime.xray.geometry import Box, parse_box
from kneeml.workspace.params.schema import AS_IT_IS, Selection

LAYOUTS = "knee boxes, as a table with columns `image,x1,y1,x2,y2` or as YOLO text files"
TABLE = TableForm(
    required=("image", *Box._fields),
    aliases={"image": ("path", "file", "filename", "file_name", "film")}
    | {
        f"{axis}{n}": (f"{axis}{end}", f"{axis}_{end}")
        for axis in "xy"
        for n, end in [(1, "min"), (2, "max")]
    },
)
YOLO_SCALE = 10_000
"""YOLO gives shares of the image. They are kept as pixels of an image this large."""


def read_source(
    place: Path, select: Selection = AS_IT_IS, settle: Settle = as_stored
) -> Source | None:
    """A row per box, and one with a blank `box` for a film that shows no knee."""
    if table := TABLE.find(place, select):
        table = settle(table)
        odd = no_numbers(table.cells) | (table.cells["image"] == "")
        cells, passed = case_rows(table, ["image"], odd)
        if len(blank := cells.index[cells["image"] == ""]):
            raise KneemlError(f"{table.path}, row {blank[0]}: it names no image. Name one.")
        locate, boxes = Locator(table.path, table.folder), boxes_in_rows(cells, table.path)
        cases = pd.DataFrame({"file_image": locate.column(cells["image"]), "box": boxes})
        notes = [*passed, *locate.notes()]
        reading = table.describe(len(cases), TABLE.required, carried=False)
        return Source("boxes", cases, notes, [table.path], table=table, reading=reading)
    return _read_yolo(place) if place.is_dir() and not select.columns else None


def no_numbers(cells: pd.DataFrame) -> "pd.Series[bool]":
    """Rows with words, such as `px`, where a box begins."""
    edge = column_of(cells, "x1")
    return (edge != "") & ~edge.str.contains(r"\d")


def boxes_in_rows(cells: pd.DataFrame, path: Path) -> "pd.Series[str]":
    boxes = {n: box_in_row(row, f"{path}, row {n}") for n, row in cells.to_dict("index").items()}
    return pd.Series(boxes, dtype=str)


def box_in_row(row: Mapping[Any, str], where: str) -> str:
    """The row's box as the `box` option spells it, or blank if it has none."""
    cells = [row.get(edge, "") for edge in Box._fields]
    try:
        return " ".join(f"{edge:g}" for edge in parse_box(cells)) if any(cells) else ""
    except Refusal as fault:
        raise KneemlError(f"{where}: {fault}. Correct it.") from None


def _read_yolo(root: Path) -> Source | None:
    def key(path: Path) -> tuple[str, ...]:
        parts = path.relative_to(root).with_suffix("").parts
        return tuple(part for part in parts if part.lower() not in ("images", "labels"))

    labels = {key(path): path for path in visible_files(root) if path.suffix.lower() == ".txt"}
    films = {path: labels[key(path)] for path in image_files(root) if key(path) in labels}
    rows = [(film.as_posix(), box) for film, path in films.items() for box in _yolo_boxes(path)]
    cases = pd.DataFrame(rows, columns=["file_image", "box"])
    return Source("YOLO boxes", cases, tables=list(films.values())) if rows else None


def _yolo_boxes(path: Path) -> list[str]:
    """Classes are ignored: a mirrored left knee is a right one, so sides are found afterwards."""
    boxes = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), start=1):
        if not line.strip():
            continue
        try:
            shares = [float(cell.replace(",", ".")) for cell in line.split()[1:]]
        except ValueError:
            shares = []
        if len(shares) != 4 or not all(0 < share < 2 for share in shares):
            raise KneemlError(
                f"{path}, row {number}: it should be a class, then x, y, width and height as "
                "shares of the image. Correct it."
            )
        boxes.append(" ".join(f"{edge * YOLO_SCALE:g}" for edge in Box.around(*shares)))
    return boxes or [""]
