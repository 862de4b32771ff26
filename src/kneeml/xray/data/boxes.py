"""Films with a user's own boxes, for training a detector: a table, or YOLO text files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.data.locating import Locator
from kneeml.data.own_table import TableForm
from kneeml.data.source import Source, visible_files
from kneeml.errors import KneemlError, Refusal
from kneeml.xray.data.images import image_files
from kneeml.xray.inference.geometry import Box, parse_box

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


def read_source(place: Path) -> Source | None:
    """A row per box, and one with a blank `box` for a film that shows no knee."""
    if found := TABLE.find(place):
        path, table = found
        rows = table.to_dict("index")
        boxes = [box_in_row(row, f"{path}, row {number}") for number, row in rows.items()]
        files = table["image"].map(locate := Locator(path))
        return Source(
            "boxes", pd.DataFrame({"file_image": files, "box": boxes}), locate.notes(), [path]
        )
    return _read_yolo(place) if place.is_dir() else None


def table_column(manifest_column: str) -> str:
    return manifest_column.removeprefix("file_")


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
