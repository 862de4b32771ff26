"""MRNet, as Stanford's zip file or as Redivis delivers it."""

import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from kneeml.core.target import MRI_TARGETS
from kneeml.data.readers.grids import Grid, chosen_grids, read_grids, which_sheet
from kneeml.data.readers.source import Source
from kneeml.data.readers.tables import whole_number
from kneeml.errors import KneemlError
from kneeml.runtime.folders import visible_files
from kneeml.runtime.imaging.volume import DISPLAY
from kneeml.workspace.params.schema import Selection

# MRNet's own test set is hidden, so its validation exams stand in for it.
SPLIT_OF = {"train": "train", "valid": "test"}
_TABLE_NAME = re.compile(
    rf"({'|'.join(SPLIT_OF)})[-_ ]({'|'.join(MRI_TARGETS)})\.(csv|tsv|txt|xlsx)"
)
# Redivis takes the first exam for a header, and puts underscores before its cells.
_EXAM = re.compile(r"_?(\d+)(\.0*)?")
_VALUES = dict.fromkeys(("no", "false", "intact", "normal", "negative"), "0")
_VALUES |= dict.fromkeys(("yes", "true", "tear", "torn", "abnormal", "positive"), "1")


def label_value(cell: str) -> str:
    """1 or 0 for the ways in which people write yes and no."""
    return _VALUES.get(cell.lower()) or whole_number(cell)


def read_mrnet(root: Path, select: Selection) -> Source | None:
    exams: dict[int, dict[str, str]] = defaultdict(dict)
    files, tables, reading = visible_files(root), [], []

    def note(exam: int, column: str, value: str, path: Path) -> None:
        if (known := exams[exam].setdefault(column, value)) != value:
            raise KneemlError(
                f"{path}: exam {exam:04} has two values for its {column.replace('_', ' ')}, "
                f"{known} and {value}. Keep one."
            )

    for path in files:
        view = path.parent.name.lower()
        if view in DISPLAY and path.suffix.lower() == ".npy" and path.stem.isdecimal():
            note(int(path.stem), f"file_{view}", path.as_posix(), path)
    if not exams:
        return None
    for path in files:
        if name := _TABLE_NAME.fullmatch(path.name.lower()):
            tables.append(path)
            labels, grid = read_labels(path, select)
            reading.append(f"{grid.describe()}: each exam and its {name[2]} label.")
            for exam, label in labels:
                note(exam, f"label_{name[2]}", label, path)
                note(exam, "split", SPLIT_OF[name[1]], path)
    cases = pd.DataFrame([{"case": f"{exam:04}", **exams[exam]} for exam in sorted(exams)])
    notes = ["The folder named valid is the test split, as MRNet's own test set is hidden."]
    return Source("MRNet", cases.fillna(""), notes, tables, reading=reading)


def read_labels(path: Path, select: Selection) -> tuple[list[tuple[int, str]], Grid]:
    """Exams and their labels, from a table that needs no header."""

    def is_exam(cells: list[str]) -> bool:
        return bool(cells and _EXAM.fullmatch(cells[0]))

    grids = chosen_grids(read_grids(path, select), select)
    # Under another separator, a sound table's quotes can seem open.
    grids = [grid for grid in grids if grid.sheet or grid.separators] or grids
    tables = [[list(filter(None, row)) for row in grid.rows] for grid in grids]
    counts = [sum(is_exam(row) and len(row) == 2 for row in rows) for rows in tables]
    if not any(counts):
        raise KneemlError(f"{path} holds no rows such as `0001,1`. Download it again.")
    # The fullest comes first, as the one that stored data was read from.
    best, *rest = sorted(range(len(grids)), key=lambda i: -counts[i])
    if rivals := [grids[i] for i in rest if counts[i] and grids[i].sheet]:
        raise which_sheet([grids[best], *rivals])
    labels: list[tuple[int, str]] = []
    for number, cells in enumerate(tables[best], start=1):
        if is_exam(cells) and len(cells) <= 2:
            label = label_value("".join(cells[1:]).removeprefix("_"))
            labels.append((int(float(cells[0].removeprefix("_"))), label))
        elif is_exam(cells) or (labels and cells):
            raise KneemlError(
                f"{path}, row {number}: it should be an exam and a label, as `0001,1`."
            )
    return labels, grids[best]
