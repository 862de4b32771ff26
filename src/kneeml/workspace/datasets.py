"""Adding real data or phantoms to a workspace."""

import os
import re
import unicodedata
from pathlib import Path

from kneeml.data.source import PHANTOM_MARK, Source
from kneeml.data.summary import describe
from kneeml.errors import KneemlError
from kneeml.manifest import prefixed
from kneeml.params.load import load_params
from kneeml.params.schema import NAME_PATTERN, Dataset
from kneeml.paths import DATA, LINKED
from kneeml.tasks import TASKS, Task, task_module
from kneeml.workspace import copying
from kneeml.workspace.lists import enlist, is_phantom

PHANTOM_TEXT = "kneeml drew these images. They show no real knees. This file marks them as such.\n"


def add(
    path: Path, name: str | None = None, link: bool = False, replace: bool = False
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
        if link:
            _link(place, source, task, target)
        else:
            _copy(place, source, task, target, scratch, replace)
    dataset = Dataset(task=task, path=target.as_posix())
    label = task_module(task, "data.conventions").DEFAULT_LABEL
    lines = [f"{name}: {source.layout}, in {target}", *describe(source.cases), *source.notes]
    return lines + enlist(name, dataset, label)


def add_phantoms(seed: int = 0) -> list[str]:
    lines = []
    for task in TASKS:
        name, label = f"{task}-phantoms", task_module(task, "data.conventions").DEFAULT_LABEL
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
        lines += enlist(name, Dataset(task=task, path=mark.parent.as_posix()), label)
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
