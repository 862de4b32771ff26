"""MRNet, as Stanford's zip file or as Redivis delivers it."""

import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from kneeml.data.source import Source, visible_files
from kneeml.data.tables import readings
from kneeml.errors import KneemlError
from kneeml.imaging.volume import DISPLAY
from kneeml.mri.data.conventions import LABELS
from kneeml.mri.data.labels import label_value

# MRNet's own test set is hidden, so its validation exams stand in for it.
SPLIT_OF = {"train": "train", "valid": "test"}
_TABLE_NAME = re.compile(rf"({'|'.join(SPLIT_OF)})[-_ ]({'|'.join(LABELS)})\.(csv|tsv|txt|xlsx)")
# Redivis takes the first exam for a header, and puts underscores before its cells.
_EXAM = re.compile(r"_?(\d+)(\.0*)?")


def read_mrnet(root: Path) -> Source | None:
    exams: dict[int, dict[str, str]] = defaultdict(dict)
    files, tables = visible_files(root), []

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
            for exam, label in read_labels(path):
                note(exam, f"label_{name[2]}", label, path)
                note(exam, "split", SPLIT_OF[name[1]], path)
    cases = pd.DataFrame([{"case": f"{exam:04}", **exams[exam]} for exam in sorted(exams)])
    notes = ["The folder named valid is the test split, as MRNet's own test set is hidden."]
    return Source("MRNet", cases.fillna(""), notes, tables)


def read_labels(path: Path) -> list[tuple[int, str]]:
    """Exams and their labels, from a table that needs no header."""

    def is_exam(cells: list[str]) -> bool:
        return bool(cells and _EXAM.fullmatch(cells[0]))

    tables = [[list(filter(None, row)) for row in rows] for rows in readings(path)]
    rows = max(tables, key=lambda rows: sum(is_exam(r) and len(r) == 2 for r in rows), default=[])
    labels: list[tuple[int, str]] = []
    for number, cells in enumerate(rows, start=1):
        if is_exam(cells) and len(cells) <= 2:
            label = label_value("".join(cells[1:]).removeprefix("_"))
            labels.append((int(float(cells[0].removeprefix("_"))), label))
        elif is_exam(cells) or (labels and cells):
            raise KneemlError(
                f"{path}, row {number}: it should be an exam and a label, as `0001,1`."
            )
    if not labels:
        raise KneemlError(f"{path} holds no rows such as `0001,1`. Download it again.")
    return labels
