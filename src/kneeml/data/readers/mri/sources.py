"""The layouts that MRI exams come in."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from kneeml.data.readers.mri.exam_table import SUFFIXES, read_table
from kneeml.data.readers.mri.exam_table import TABLE as TABLE
from kneeml.data.readers.mri.mrnet import read_mrnet
from kneeml.data.readers.recognising import Settle, as_stored, cases_to_score
from kneeml.data.readers.source import Source, is_system_file, visible_files
from kneeml.errors import Irrelevant, Refusal
from kneeml.runtime.case import MAX_FILE_BYTES, Case
from kneeml.runtime.imaging.dicom import is_dicom_file
from kneeml.runtime.imaging.pixels import digest
from kneeml.runtime.imaging.volume import plane_across
from kneeml.runtime.mri.exams import STUDY, read_exams, study_in
from kneeml.runtime.mri.files import File
from kneeml.runtime.mri.frames import FrameReader
from kneeml.runtime.mri.geometry import PLANE_WORDS, plane_of
from kneeml.runtime.mri.stack import Stack, normal_of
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
    return pd.DataFrame(_exams_in(place, inputs), dtype=str).fillna("")


def _listed(place: Path, select: Selection) -> pd.DataFrame | None:
    """The exams of a download or a table."""
    mrnet = _mrnet(place, select)
    if mrnet and mrnet.tables:
        return mrnet.cases
    cases = cases_to_score(place, select, TABLE, read_table)
    return mrnet.cases if mrnet and cases is None else cases


def _exams_in(place: Path, inputs: Sequence[str]) -> list[dict[str, Path]]:
    if place.is_file():
        is_study = place.suffix.lower() == ".zip" or is_dicom_file(place)
        view = STUDY if is_study else plane_of(place.name)
        return [{"case": place, f"file_{view}": place}] if view else []
    children, files = [p for p in sorted(place.iterdir()) if not is_system_file(Path(p.name))], {}
    for view in inputs:
        named = [path for path in children if path.name.lower().partition(".")[0] == view]
        alike = [path for path in children if plane_of(path.name) == view]
        volumes = [path for path in named if path.is_dir() or _is_volume(path)]
        if len(volumes := volumes or list(filter(_is_volume, alike))) == 1:
            files[f"file_{view}"] = volumes[0]
    if files and not any(map(_is_slice, files.values())):
        return [{"case": place, **files}]
    if _is_one_study(place, children):
        return [{"case": place, f"file_{STUDY}": place}]
    exams = [path for path in children if path.is_dir() or path.suffix.lower() == ".zip"]
    return [exam for path in exams for exam in _exams_in(path, inputs)]


def _is_slice(path: Path) -> bool:
    return path.suffix.lower() == ".dcm"


def _is_one_study(place: Path, children: list[Path]) -> bool:
    """Whether its DICOM files are one exam's, which may have a folder for each series."""
    if any(p.is_file() and p.name.upper() != "DICOMDIR" and is_dicom_file(p) for p in children):
        return True
    visits, wholes = set[tuple[str, str]](), 0
    for folder in filter(Path.is_dir, children):
        seen = _glance(folder)
        visits |= {visit for visit, _ in seen}
        # An anonymiser may leave no person or day, but only a whole exam has all three planes.
        wholes += len({plane for _, plane in seen}) == len(PLANE_WORDS)
        if len(visits) > 1 or wholes > 1 or (not seen and _holds_views(folder)):
            return False
    return bool(visits)


def _holds_views(folder: Path) -> bool:
    return any(_is_volume(path) and plane_of(path.name) for path in visible_files(folder))


def _glance(folder: Path) -> set[tuple[tuple[str, str], str]]:
    """The people and days of a folder's MR images, each with a plane."""
    seen, reader = set(), FrameReader()
    for path in visible_files(folder):
        with suppress(Refusal):
            for header in {frame.header for frame in reader.read(File(path, MAX_FILE_BYTES))}:
                if not header.unwanted or header.unwanted.code == Irrelevant.code:
                    seen.add(((header.person, header.day), plane_across(normal_of(header))))
    return seen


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


def _is_volume(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.name.startswith(".")
