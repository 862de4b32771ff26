"""The films and the MRI exams among a user's files or uploads, or in a workspace's data set."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from kneeml.data.corrections import read_corrections
from kneeml.data.index import list_inputs
from kneeml.data.manifest import NAMELESS, corrected, located, read_csv, used
from kneeml.data.readers.mri import sources as exams
from kneeml.data.readers.source import note_unused, unused_files
from kneeml.data.rows import files_of, options_of
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError, Refusal
from kneeml.files import is_plain_name
from kneeml.runtime.folders import is_system_file, visible_files
from kneeml.runtime.imaging.dicom import is_dicom_file, open_dicom, text
from kneeml.runtime.mri.exams import STUDY
from kneeml.runtime.mri.folders import SUFFIXES
from kneeml.runtime.xray.files import image_files
from kneeml.runtime.xray.repeats import find_repeats
from kneeml.server.private import close_tree
from kneeml.server.review.records import Item
from kneeml.workspace import Workspace

_RADIOGRAPHS = ("CR", "DX", "DR", "RG")
MAX_DEPTH, MAX_NAME_BYTES = 16, 200


def find_items(
    place: Path, views: Sequence[str], without: Path | None = None
) -> tuple[list[Item], list[str]]:
    """With a note on the files that are part of none. It leaves out the folder `without`."""
    if not place.exists():
        raise KneemlError(f"{place} does not exist. Check the path.")
    place = place.resolve()
    inside = without.resolve() if without and not place.is_relative_to(without.resolve()) else None
    images = image_files(place) if place.is_dir() else [] if _is_volume(place) else [place]
    modalities = {path: _modality(path) for path in images}
    films = [path for path in images if modalities[path] != "MR" and inside not in path.parents]
    tables = [pd.DataFrame({"case": films, "file_image": films}, dtype=str)]
    if "MR" in modalities.values() or any(map(_is_volume, [place, *visible_files(place)])):
        tables += _exams(place, [*views, STUDY], modalities)
    cases = pd.concat(tables, ignore_index=True).fillna("")
    repeats = find_repeats(films)
    notes = [f"Files that repeat another file's exposure, and are not listed: {len(repeats)}."]
    unused = [path for path in unused_files(place, cases) if inside not in (place / path).parents]
    items = []
    for row in cases.to_dict("records"):
        if not any(f in repeats or inside in f.parents for f in map(Path, files_of(row).values())):
            path = Path(row["case"])
            name = path.relative_to(place) if place in path.parents else path
            items.append(_item(row, place.name if path == place else name.as_posix()))
    return items, (notes if repeats else []) + note_unused(unused)


def _modality(path: Path) -> str:
    with suppress(Refusal, OSError):  # Scoring names the cause.
        if is_dicom_file(path):
            return text(open_dicom(path, pixels=False), "Modality")
    return ""


def _is_volume(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES[:-1])


def _exams(place: Path, inputs: list[str], modalities: dict[Path, str]) -> list[pd.DataFrame]:
    """The MRI reader would take a folder of films for a study, so it is given none."""
    slices = [path for path, modality in modalities.items() if modality == "MR"]
    with_slices, slice_folders = _above(slices), {path.parent for path in slices}
    with_films = _above(path for path, modality in modalities.items() if modality in _RADIOGRAPHS)

    def within(path: Path) -> list[pd.DataFrame]:
        if path not in with_films or path in slice_folders:
            return [exams.find_cases(path, inputs)]
        inside = [p for p in sorted(path.iterdir()) if not is_system_file(Path(p.name))]
        return [f for p in inside if p.is_dir() or p.suffix.lower() == ".zip" for f in within(p)]

    def holds_mri(study: str) -> bool:
        return not study or not Path(study).is_dir() or Path(study) in with_slices

    column = f"file_{STUDY}"
    return [f[f[column].map(holds_mri)] if column in f else f for f in within(place)]


def _above(files: Iterable[Path]) -> set[Path]:
    return {folder for parent in {f.parent for f in files} for folder in (parent, *parent.parents)}


def _item(row: Mapping[Any, str], name: str, dataset: str = "") -> Item:
    files, person = files_of(row), row.get("person", "")
    item = Item("xray" if "image" in files else "mri", name, files, options=options_of(row))
    person, split = "" if person.startswith(NAMELESS) else person, row.get("split", "")
    return replace(item, dataset=dataset, person=person, split=split)


def upload_place(batch: Path, name: str) -> Path:
    """Folders and names are kept, because they can tell an exam's views apart."""
    parts = PurePosixPath(name).parts
    is_plain = all(map(is_plain_name, parts))
    is_short = len(parts) <= MAX_DEPTH and all(len(p.encode()) <= MAX_NAME_BYTES for p in parts)
    if not (parts and is_plain and is_short):
        raise KneemlError("This file's name is too long, or is no plain name. Rename it.")
    if (place := batch.joinpath(*parts)).exists():
        raise KneemlError("Two of these files have one name. Add them one after the other.")
    return place


def uploaded_items(batch: Path, views: list[str]) -> tuple[list[Item], list[str]]:
    """Their files are kept, since exported labels name them."""
    items, notes = find_items(batch, views)
    close_tree(batch)
    names = {batch.name: "an uploaded exam"}
    return [replace(i, origin="uploaded", name=names.get(i.name, i.name)) for i in items], notes


def dataset_named(workspace: Workspace, path: Path) -> str | None:
    """The workspace's data set of this name, or in this folder."""
    if not workspace.params_file.exists():
        return None
    for name, dataset in workspace.params().datasets.items():
        is_dataset_folder = path.resolve() == (workspace.root / dataset.path).resolve()
        if is_dataset_folder or (str(path) == name and not path.exists()):
            return name
    return None


def dataset_items(workspace: Workspace, name: str, for_study: bool = False) -> list[Item]:
    """A knee each, under the name that its corrections use.

    A study takes the corrections as they stand, since readers would meet each other's in that file.
    """
    if not (path := workspace.dataset(name).manifest).exists():
        raise KneemlError(f"{name} has not been indexed. Run `dvc repro index@{name}`.")
    manifest = read_csv(path)
    cases = located(used(manifest), workspace.root.resolve())
    inputs = list_inputs(manifest)
    cases = cases.assign(name=inputs["name"])
    if for_study and (path := workspace.dataset(name).corrections).exists():
        sheet = task_named(workspace.params().datasets[name].task).sheet
        cases = cases.join(read_corrections(path, inputs, sheet.corrected_options))
        cases = corrected(cases[cases["dropped"] == ""])
    return [_item(row, row["name"], "" if for_study else name) for row in cases.to_dict("records")]
