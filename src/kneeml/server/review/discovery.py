"""The films and the MRI exams among a user's files, or in a workspace's data set."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.data.index import list_inputs
from kneeml.data.manifest import NAMELESS, files_of, located, options_of, read_csv, used
from kneeml.data.readers.mri import sources as exams
from kneeml.data.readers.mri.exam_table import SUFFIXES
from kneeml.data.readers.source import is_system_file, note_unused, unused_files, visible_files
from kneeml.data.readers.xray.exposures import find_repeats
from kneeml.data.readers.xray.images import image_files
from kneeml.errors import KneemlError, Refusal
from kneeml.runtime.imaging.dicom import is_dicom_file, open_dicom, text
from kneeml.runtime.mri.exams import STUDY
from kneeml.runtime.settings import TaskName
from kneeml.server.review.records import Item
from kneeml.workspace import Workspace

_RADIOGRAPHS = ("CR", "DX", "DR", "RG")


def find_items(
    place: Path, views: Sequence[str], without: Path | None = None
) -> tuple[list[Item], list[str]]:
    """With a note on the files that are part of none. It leaves out the folder `without`."""
    if not place.exists():
        raise KneemlError(f"{place} does not exist. Check the path.")
    place = place.resolve()
    is_volume = place.name.lower().endswith(SUFFIXES[:-1])
    images = image_files(place) if place.is_dir() else [] if is_volume else [place]
    modalities = {path: _modality(path) for path in images}
    films = [path for path in images if modalities[path] != "MR"]
    tables = [pd.DataFrame({"case": films, "file_image": films}, dtype=str)]
    if len(films) < len(images) or _holds_volumes(place):
        tables += _exams(place, [*views, STUDY], modalities)
    cases = pd.concat(tables, ignore_index=True).fillna("")
    items = [_item(row, place) for row in cases.to_dict("records")]
    unused = [place / path for path in unused_files(place, cases)]
    if without and not place.is_relative_to(without := without.resolve()):
        items = [i for i in items if not any(without in Path(f).parents for f in i.files.values())]
        unused = [path for path in unused if without not in path.parents]
        films = [path for path in films if without not in path.parents]
    repeats = {str(path) for path in find_repeats(films)}
    items = [item for item in items if item.files.get("image") not in repeats]
    notes = [f"{len(repeats)} files repeat another file's exposure, and are not listed."]
    others = note_unused([path.relative_to(place) for path in unused])
    return items, [*notes, *others] if repeats else others


def _modality(path: Path) -> str:
    with suppress(Refusal, OSError):  # Scoring names the cause.
        if is_dicom_file(path):
            return text(open_dicom(path, pixels=False), "Modality")
    return ""


def _holds_volumes(place: Path) -> bool:
    files = visible_files(place) if place.is_dir() else [place]
    return any(path.name.lower().endswith(SUFFIXES[:-1]) for path in files)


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


def _item(row: Mapping[Any, str], place: Path) -> Item:
    files = files_of(row)
    task: TaskName = "xray" if "image" in files else "mri"
    name = row["case"].removeprefix(f"{place}/") if row["case"] != str(place) else place.name
    return Item(task, name, files, options=options_of(row), person=row.get("person", ""))


def dataset_named(workspace: Workspace, path: Path) -> str | None:
    """The workspace's data set of this name, or in this folder."""
    if not workspace.params_file.exists():
        return None
    for name, dataset in workspace.params().datasets.items():
        is_dataset_folder = path.resolve() == (workspace.root / dataset.path).resolve()
        if is_dataset_folder or (str(path) == name and not path.exists()):
            return name
    return None


def dataset_items(workspace: Workspace, name: str) -> list[Item]:
    """A knee each, under the name that its corrections use."""
    files, task = workspace.dataset(name), workspace.params().datasets[name].task
    if not files.manifest.exists():
        raise KneemlError(f"{name} has not been indexed. Run `dvc repro index@{name}`.")
    manifest = read_csv(files.manifest)
    cases = located(used(manifest), workspace.root.resolve())
    return [
        Item(
            task,
            row["name"],
            files_of(row),
            options=options_of(row),
            dataset=name,
            person="" if row["person"].startswith(NAMELESS) else row["person"],
        )
        for row in cases.assign(name=list_inputs(manifest)["name"]).to_dict("records")
    ]
