"""A user's own table of exams."""

from collections import Counter
from itertools import product
from pathlib import Path

import pandas as pd

from kneeml.core.counts import count_of
from kneeml.core.target import MRI_TARGETS
from kneeml.data.manifest import column_of, used
from kneeml.data.readers.header import DISPLACED
from kneeml.data.readers.locating import Locator
from kneeml.data.readers.mri.mrnet import label_value
from kneeml.data.readers.own_table import SHARED_ALIASES, SHARED_ROLES, case_rows, table_source
from kneeml.data.readers.several_readers import reading_columns, with_readings, with_rows_combined
from kneeml.data.readers.source import Source
from kneeml.data.readers.tables import Table, TableForm
from kneeml.errors import KneemlError, Refusal
from kneeml.runtime.case import SIDE_OF, read_content
from kneeml.runtime.mri.choice import candidates
from kneeml.runtime.mri.exams import STUDY
from kneeml.runtime.mri.folders import SUFFIXES
from kneeml.runtime.mri.geometry import PLANE_WORDS
from kneeml.runtime.mri.sorting import sort_study

_TARGETS = {name: name for name in ("label", *MRI_TARGETS)}
TABLE = TableForm(
    required=("exam",),
    aliases={
        "exam": ("exam_id", "examid", "examination"),
        STUDY: ("folder", "dicom", "study_folder"),
        **SHARED_ALIASES,
        **{plane: words[1:] for plane, words in PLANE_WORDS.items()},
    },
    optional=("label", *MRI_TARGETS, *SHARED_ROLES, "side", STUDY, *PLANE_WORDS),
)


def read_table(table: Table) -> Source | None:
    path, cells = table.path, table.cells
    labels = [column for column in ("label", *MRI_TARGETS) if column in cells]
    others = cells.columns.difference(["exam", "person", "split", *labels], sort=False)
    views = [
        name
        for name in others
        if name in PLANE_WORDS
        or (not name.startswith(DISPLACED) and _names_volumes(cells[name], table))
    ]
    if not views and not _names_volumes(cells["exam"], table):
        if "path" in cells:
            return None
        raise KneemlError(
            f"{path}: no column names NPY or NIfTI files, or folders of DICOM that exist. "
            "Add one column per view, or a column `study`."
        )
    values = cells[labels].map(label_value)
    odd = ~values.isin(["0", "1", ""]).all(axis="columns") | (cells["exam"] == "")
    cells, notes = case_rows(table, views or ["exam"], odd)
    files = cells[views] if views else cells["exam"].to_frame(STUDY)
    columns, taken = {}, ["exam", *labels, *files.columns]
    # A study can hold both knees, and then the side chooses.
    if STUDY in files and "side" in cells and cells["side"].str.lower().isin(SIDE_OF).all():
        columns, taken = {"side": cells["side"].str.lower().map(SIDE_OF)}, [*taken, "side"]
    columns |= {f"label_{label}": values[label] for label in labels}
    source = table_source(table, columns, files, taken, notes, reading_columns(table, _TARGETS))
    source = with_rows_combined(table, with_readings(table, source, _TARGETS, _clean))
    source.notes[:0] = _choices(column_of(used(source.cases), f"file_{STUDY}"))
    return source


def _clean(target: str, cells: "pd.Series[str]") -> "pd.Series[str]":
    return cells.map(label_value)


def _names_volumes(cells: "pd.Series[str]", table: Table) -> bool:
    filled = [cell for cell in cells if cell]
    if any(cell.lower().endswith(SUFFIXES) for cell in filled):
        return True
    locate = Locator(table.path, table.folder)
    folders = {cell for cell in filled if len(cell) < 250 and Path(locate(cell)).is_dir()}
    # A study of both knees has two rows.
    return len(folders) > len(filled) / (3 if cells.name == STUDY else 2)


def _choices(studies: "pd.Series[str]") -> list[str]:
    """Which series each view comes from."""
    chosen: Counter[str] = Counter()
    for folder in filter(Path.is_dir, map(Path, filter(None, studies))):
        try:
            stacks = sort_study(read_content(folder)).stacks
        except Refusal:
            continue  # The index gives the reason.
        for side, plane in product({stack.side for stack in stacks} - {""} or {""}, PLANE_WORDS):
            fitting = candidates([stack for stack in stacks if stack.side in (side, "")], plane)
            names = [*dict.fromkeys(f'"{s.header.name or s.header.series}"' for s in fitting)]
            over = f", not {' or '.join(names[1:])}" if names[1:] else ""
            chosen[f"{plane} is series {names[0]}{over}" if names else f"{plane} is missing"] += 1
    commonest = sorted(chosen.most_common(30))
    return [f"In {count_of(count, 'exams')}, {choice}." for choice, count in commonest]
