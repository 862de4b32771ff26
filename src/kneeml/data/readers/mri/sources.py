"""The layouts that MRI exams come in."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kneeml.data.readers.mri import exam_table
from kneeml.data.readers.mri.exam_table import SUFFIXES, read_exams
from kneeml.data.readers.mri.mrnet import read_mrnet
from kneeml.data.readers.source import Source, is_system_file, visible_files
from kneeml.params.schema import Selection
from kneeml.runtime.case import Case
from kneeml.runtime.imaging.dicom import is_dicom_file
from kneeml.runtime.imaging.pixels import digest
from kneeml.runtime.imaging.series import sort_series, unzip_slices
from kneeml.runtime.mri.geometry import PLANE_WORDS, plane_of
from kneeml.runtime.mri.views import STUDY, read_views

TABLE = exam_table.TABLE
LAYOUTS = "MRNet; a table with columns `exam`, `label` and one for each view"


def read_source(place: Path, select: Selection) -> Source | None:
    mrnet = read_mrnet(place, select) if place.is_dir() and not select.columns else None
    if mrnet and mrnet.tables:
        return mrnet
    return read_exams(table) if (table := TABLE.find(place, select)) else mrnet


def table_column(manifest_column: str) -> str:
    """What a user's table calls a column of the manifest."""
    return manifest_column.removeprefix("file_")


def fingerprint(case: Case) -> dict[str, str]:
    names = {*case.files, *PLANE_WORDS} - {STUDY}
    views = read_views(case, sorted(names))
    digests = {f"digest_{name}": digest(view.voxels) for name, view in views.items()}
    content = str(digests)
    if STUDY in case.files:
        # Views with other names can choose other series, so all of them count.
        study = sort_series(unzip_slices(case.files[STUDY]))
        content += str(sorted((s.description, digest(s.volume().voxels)) for s in study))
    return {
        "digest": hashlib.sha256(content.encode()).hexdigest()[:32],
        "format": " ".join(sorted({view.format for view in views.values()})),
        **{f"shape_{name}": "x".join(map(str, view.voxels.shape)) for name, view in views.items()},
        **digests,
    }


def find_cases(place: Path, inputs: Sequence[str]) -> pd.DataFrame:
    """The exams to score in a download, a table, or one exam's folder or zip file."""
    if source := read_source(place, Selection()):
        return source.cases
    if place.is_file():
        view = STUDY if place.suffix.lower() == ".zip" else plane_of(place.name)
        return pd.DataFrame([{"case": place, f"file_{view}": place}] if view else [], dtype=str)
    children, files = sorted(place.iterdir()), {}
    for view in inputs:
        named = [path for path in children if path.name.lower().partition(".")[0] == view]
        alike = [path for path in children if plane_of(path.name) == view]
        found = [path for path in named if path.is_dir() or _is_volume(path)]
        if len(found := found or list(filter(_is_volume, alike))) == 1:
            files[f"file_{view}"] = found[0]
    if not files and any(map(is_dicom_file, visible_files(place))):
        files[f"file_{STUDY}"] = place
    return pd.DataFrame([{"case": place, **files}] if files else [], dtype=str)


def arrivals(folder: Path, inputs: Sequence[str]) -> list[pd.DataFrame]:
    """The exams in a folder that new ones are dropped into, each as a folder or a zip file."""
    if source := read_source(folder, Selection()):
        return [source.cases]
    places = [path for path in sorted(folder.iterdir()) if not is_system_file(Path(path.name))]
    return [
        find_cases(path, inputs)
        for path in places
        if path.is_dir() or path.suffix.lower() == ".zip"
    ]


def _is_volume(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.name.startswith(".")
