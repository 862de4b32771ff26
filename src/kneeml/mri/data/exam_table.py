"""A user's own table of exams."""

from collections import Counter
from pathlib import Path

import pandas as pd

from kneeml.data.locating import Locator
from kneeml.data.own_table import TableForm, shared_columns
from kneeml.data.source import Source, visible_files
from kneeml.errors import KneemlError, Refusal
from kneeml.imaging.dicom import is_dicom_file, open_dicom
from kneeml.imaging.series import sort_series
from kneeml.mri.data.conventions import LABELS
from kneeml.mri.data.labels import label_value
from kneeml.mri.inference.geometry import PLANE_WORDS
from kneeml.mri.inference.views import STUDY, candidates

SUFFIXES = (".npy", ".nii", ".nii.gz", ".zip")
TABLE = TableForm(
    required=("exam",),
    aliases={
        "exam": ("exam_id", "examid", "examination"),
        STUDY: ("folder", "dicom", "study_folder"),
        **{plane: words[1:] for plane, words in PLANE_WORDS.items()},
    },
)


def read_exams(path: Path, table: pd.DataFrame) -> Source | None:
    labels = [column for column in ("label", *LABELS) if column in table]
    others = table.columns.difference(["exam", "person", "split", *labels], sort=False)
    views = [name for name in others if name in PLANE_WORDS or _names_volumes(table[name], path)]
    if not views and _names_volumes(table["exam"], path):
        table, views = table.assign(study=table["exam"]), [STUDY]
    if not views:
        if "path" in table:
            return None
        raise KneemlError(
            f"{path}: no column names NPY or NIfTI files, or folders of DICOM that exist. "
            "Add one column per view, or a column `study`."
        )
    cases = shared_columns(table, ["exam", *labels, *views])
    cases["case"] = [f"row {number}: {exam}" for number, exam in table["exam"].items()]
    for label in labels:
        cases[f"label_{label}"] = table[label].map(label_value)
    locate = Locator(path)
    for view in views:
        cases[f"file_{view}"] = table[view].map(locate)
    notes = _choices(cases[f"file_{STUDY}"]) if STUDY in views else []
    return Source("table", cases, notes + locate.notes(), [path])


def _names_volumes(cells: "pd.Series[str]", table: Path) -> bool:
    filled = [cell for cell in cells if cell]
    if any(cell.lower().endswith(SUFFIXES) for cell in filled):
        return True
    locate = Locator(table)
    folders = {cell for cell in filled if len(cell) < 250 and Path(locate(cell)).is_dir()}
    return len(folders) > len(filled) / 2


def _choices(studies: "pd.Series[str]") -> list[str]:
    """Which series each view comes from, by the headers alone."""
    chosen: Counter[str] = Counter()
    for folder in filter(Path.is_dir, map(Path, filter(None, studies))):
        files = filter(is_dicom_file, visible_files(folder))
        try:
            study = sort_series(open_dicom(path, pixels=False) for path in files)
        except Refusal:
            continue  # The index gives the reason.
        for plane in PLANE_WORDS:
            names = [f'"{s.description or s.number}"' for s in candidates(study, plane)]
            over = f", not {' or '.join(names[1:])}" if names[1:] else ""
            chosen[f"{plane} is series {names[0]}{over}" if names else f"{plane} is missing"] += 1
    return [f"In {count} exams, {choice}." for choice, count in sorted(chosen.most_common(30))]
