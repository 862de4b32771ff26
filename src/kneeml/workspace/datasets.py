"""Adding real data or phantoms to a workspace."""

import os
import re
import unicodedata
from pathlib import Path

from kneeml.data.source import PHANTOM_MARK, Source
from kneeml.data.summary import describe
from kneeml.errors import KneemlError
from kneeml.manifest import prefixed
from kneeml.params.base import NAME_PATTERN
from kneeml.params.load import load_params
from kneeml.params.schema import Dataset, Model
from kneeml.paths import DATA, LINKED
from kneeml.tasks import TASKS, Task, task_module
from kneeml.workspace import copying
from kneeml.workspace.lists import enlist, is_phantom
from kneeml.workspace.params_file import write_views

PHANTOM_TEXT = "kneeml drew these images. They show no real knees. This file marks them as such.\n"


def add(
    path: Path,
    name: str | None = None,
    link: bool = False,
    replace: bool = False,
    label: str | None = None,
) -> list[str]:
    params, path = load_params(), Path(os.path.abspath(path))  # noqa: PTH100 (keeps links)
    name = name or _name_after(path)
    if not re.fullmatch(NAME_PATTERN, name):
        raise KneemlError(f"--name {name}: use a-z, then a-z, 0-9, - and _, 64 at most.")
    if not path.exists():
        raise KneemlError(f"{path} does not exist. Check the path.")
    if Path.cwd().is_relative_to(path.resolve()):
        raise KneemlError(f"{path} holds this workspace. Name the data's own folder.")
    target = (LINKED if link else DATA) / name
    if name in params.datasets and Path(params.datasets[name].path) != target:
        raise KneemlError(
            f"{name} is already in {params.datasets[name].path}. Give another --name."
        )

    with copying.scratch_folder() as scratch:
        zipped = path.suffix.lower() == ".zip" and path.is_file() and not link
        place = copying.unzip(path, scratch / "unpacked") if zipped else path
        task, source = recognise(place, path)
        if (place / PHANTOM_MARK).exists() and _real_data(task):
            raise KneemlError(f"{path} holds phantoms, and {task} has real data. They never mix.")
        model = _default_model(task, name, label, source)
        if link:
            _link(place, source, task, target)
        else:
            _copy(place, source, task, target, scratch, replace)
    dataset = Dataset(task=task, path=target.as_posix())
    lines = [f"{name}: {source.layout}, in {target}", *describe(source.cases), *source.notes]
    return lines + enlist(name, dataset, *model) + _match_views(task, source)


def add_phantoms(seed: int = 0) -> list[str]:
    lines = []
    for task in TASKS:
        name = f"{task}-phantoms"
        if real := _real_data(task):
            lines.append(f"No {task} phantoms: {real[0]} is real data, and the two never mix.")
            continue
        mark, text = DATA / name / PHANTOM_MARK, f"{PHANTOM_TEXT}Seed: {seed}\n"
        if not mark.exists() or mark.read_text() != text:
            if mark.parent.exists() and not mark.exists():
                raise KneemlError(f"{mark.parent} exists and holds no phantoms. Move it away.")
            with copying.scratch_folder() as scratch:
                drawn = scratch / "drawn"
                task_module(task, "data.phantom").write_phantoms(drawn, seed)
                (drawn / PHANTOM_MARK).write_text(text)
                copying.carry_out(copying.plan_folder(drawn), mark.parent, scratch, replace=True)
        lines.append(f"{name}: drawn with seed {seed}, in {mark.parent}")
        source = task_module(task, "data.sources").read_source(mark.parent)
        dataset = Dataset(task=task, path=mark.parent.as_posix())
        lines += enlist(name, dataset, *_default_model(task, name, None, source))
    return lines


def recognise(place: Path, shown: Path) -> tuple[Task, Source]:
    found = {task: task_module(task, "data.sources").read_source(place) for task in TASKS}
    known = [(task, source) for task, source in found.items() if source]
    if len(known) > 1:
        raise KneemlError(f"{shown} holds data of several tasks. Add each part by itself.")
    if not known:
        layouts = "; ".join(task_module(task, "data.sources").LAYOUTS for task in TASKS)
        raise KneemlError(f"{shown} is in no layout that kneeml reads. These are: {layouts}.")
    return known[0]


def _default_model(task: Task, name: str, label: str | None, source: Source) -> tuple[str, Model]:
    present = [column.removeprefix("label_") for column in prefixed(source.cases, "label_")]
    model: tuple[str, Model] = task_module(task, "data.conventions").default_model(
        name, label, present
    )
    return model


def _match_views(task: Task, source: Source) -> list[str]:
    """List the data's views in params.yaml, unless it has those that are listed."""
    views = [column.removeprefix("file_") for column in prefixed(source.cases, "file_")]
    if task != "mri" or "study" in views or set(load_params().mri.preprocess.views) <= set(views):
        return []
    write_views(views)
    return [f"mri.preprocess.views is now {', '.join(views)}."]


def _real_data(task: Task) -> list[str]:
    datasets = load_params().datasets.items()
    return [
        name
        for name, dataset in datasets
        if dataset.task == task and not is_phantom(dataset) and name != f"{task}-phantoms"
    ]


def _copy(
    place: Path, source: Source, task: Task, target: Path, scratch: Path, replace: bool
) -> None:
    if source.layout == "table" and (place.is_file() or _reaches_outside(source, place)):
        sources = task_module(task, "data.sources")
        plan = copying.plan_table(source.tables[0], source, sources, scratch)
    else:
        plan = copying.plan_folder(place)
    if not replace and not copying.holds_only_part_of(target, plan):
        raise KneemlError(
            f"{target} holds files that differ from, or are not in, the new data. "
            "Give --replace to overwrite it, or another --name."
        )
    copying.carry_out(plan, target, scratch, replace)


def _link(place: Path, source: Source, task: Task, target: Path) -> None:
    folder = place if place.is_dir() else place.parent
    task_module(task, "data.sources").read_source(folder)  # Refuses a second table.
    if _reaches_outside(source, folder) or Path.cwd().is_relative_to(folder.resolve()):
        raise KneemlError(
            f"{place}: --link needs the table in a folder that holds all of its files and not the "
            "workspace, since DVC hashes that folder. Move the table, or leave out --link."
        )
    LINKED.mkdir(exist_ok=True)
    target.unlink(missing_ok=True)
    target.symlink_to(folder)


def _reaches_outside(source: Source, folder: Path) -> bool:
    named = source.cases[prefixed(source.cases, "file_")].fillna("").to_numpy().flat
    return any(path and not Path(path).is_relative_to(folder) for path in named)


def _name_after(path: Path) -> str:
    stem = path.name if path.is_dir() else path.stem
    plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode().lower()
    name = re.sub(r"[^a-z0-9]+", "-", plain).strip("-")
    return (name if name[:1].isalpha() else f"data-{name}").rstrip("-")[:64]
