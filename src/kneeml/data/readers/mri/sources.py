"""The layouts that MRI exams come in."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from kneeml.data.readers.mri.exam_table import TABLE as TABLE
from kneeml.data.readers.mri.exam_table import read_table
from kneeml.data.readers.mri.mrnet import read_mrnet
from kneeml.data.readers.recognising import Settle, as_stored, cases_to_score
from kneeml.data.readers.source import Source
from kneeml.errors import Refusal
from kneeml.runtime.case import Case
from kneeml.runtime.folders import is_system_file
from kneeml.runtime.imaging.pixels import digest
from kneeml.runtime.mri.exams import STUDY, read_exams, study_in
from kneeml.runtime.mri.folders import exams_in
from kneeml.runtime.mri.geometry import PLANE_WORDS
from kneeml.runtime.mri.stack import Stack
from kneeml.workspace.params.schema import AS_IT_IS, Selection

LAYOUTS = "MRNet; a table with columns `exam`, `label` and one for each view"


def read_source(place: Path, select: Selection, settle: Settle = as_stored) -> Source | None:
    mrnet = _mrnet(place, select)
    if mrnet and mrnet.tables:
        return mrnet
    table = TABLE.find(place, select)
    return read_table(settle(table)) if table else mrnet


def _mrnet(place: Path, select: Selection) -> Source | None:
    return read_mrnet(place, select) if place.is_dir() and not select.columns else None


def fingerprint(case: Case) -> dict[str, str]:
    exams = read_exams(case, sorted({*case.files, *PLANE_WORDS} - {STUDY}))
    views = [{name: exam.view(name).volume for name in exam.sources} for exam in exams]
    digests = [{f"digest_{name}": digest(v.voxels) for name, v in knee.items()} for knee in views]
    content = "".join(map(str, digests))
    if STUDY in case.files:
        # Views with other names can choose other series, so all of them count.
        stacks = study_in(case, STUDY).stacks
        content += str(sorted((stack.header.name, _digest_of(stack)) for stack in stacks))
    columns = {
        "digest": hashlib.sha256(content.encode()).hexdigest()[:32],
        "format": " ".join(sorted({volume.format for knee in views for volume in knee.values()})),
    }
    if len(exams) > 1:
        return columns  # Each knee has a row, and both would claim these volumes.
    shapes = {f"shape_{name}": "x".join(map(str, v.voxels.shape)) for name, v in views[0].items()}
    return columns | shapes | digests[0]


def _digest_of(stack: Stack) -> str:
    try:
        return digest(stack.volume().voxels)
    except Refusal:
        return ""  # It refuses the exam only if a view chooses it.


def find_cases(place: Path, inputs: Sequence[str], select: Selection = AS_IT_IS) -> pd.DataFrame:
    """The exams in a download, a table, one exam's folder or file, or a folder of those."""
    if (cases := _listed(place, select)) is not None:
        return cases
    return pd.DataFrame(exams_in(place, inputs), dtype=str).fillna("")


def _listed(place: Path, select: Selection) -> pd.DataFrame | None:
    """The exams of a download or a table."""
    mrnet = _mrnet(place, select)
    if mrnet and mrnet.tables:
        return mrnet.cases
    cases = cases_to_score(place, select, TABLE, read_table)
    return mrnet.cases if mrnet and cases is None else cases


def arrivals(
    folder: Path, inputs: Sequence[str], select: Selection = AS_IT_IS
) -> list[pd.DataFrame]:
    """The exams in a folder that new ones are dropped into, each as a folder or a zip file."""
    if (cases := _listed(folder, select)) is not None:
        return [cases]
    places = [path for path in sorted(folder.iterdir()) if not is_system_file(Path(path.name))]
    return [
        find_cases(path, inputs)
        for path in places
        if path.is_dir() or path.suffix.lower() == ".zip"
    ]
