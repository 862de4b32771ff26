"""Adding a download or a table to a workspace."""

import os
import re
import unicodedata
from contextlib import suppress
from functools import partial
from pathlib import Path

from kneeml.data.conventions.xray import with_features
from kneeml.data.external import write_unmatched
from kneeml.data.index import limit_people
from kneeml.data.manifest import main_labels, prefixed, used
from kneeml.data.readers.archive import unzip
from kneeml.data.readers.recognising import Settle, as_new, refuse_unfit
from kneeml.data.readers.source import (
    PHANTOM_MARK,
    UNMATCHED,
    Source,
    named_files,
    note_unused,
    unused_files,
)
from kneeml.data.readers.tables import Table, table_advice, table_files
from kneeml.data.readers.xray import boxes
from kneeml.data.summary import describe, wrong_values
from kneeml.data.tasks import TASKS, task_named
from kneeml.errors import KneemlError
from kneeml.pipeline import copying, params_entries
from kneeml.pipeline.params_file import drop_idle_sections
from kneeml.pipeline.plan import Added, plan_training
from kneeml.pipeline.recipes import has_chosen_epochs
from kneeml.privacy import EVERYONE, OWNER, access_to, restrict
from kneeml.runtime.settings import TaskName
from kneeml.workspace import CORRECTIONS, DATA, LINKED, Workspace
from kneeml.workspace.key import require_key
from kneeml.workspace.params.base import NAME_PATTERN
from kneeml.workspace.params.schema import AS_IT_IS, Dataset, Params, Selection


def add(
    workspace: Workspace,
    path: Path,
    name: str | None = None,
    *,
    link: bool = False,
    replace: bool = False,
    label: str | None = None,
    features: bool = False,
    select: Selection = AS_IT_IS,
) -> Added:
    path = Path(os.path.abspath(path))  # noqa: PTH100 (keeps links)
    name = name or _name_after(path)
    params, listed = workspace.params(), (LINKED if link else DATA) / name
    target = workspace.root / listed
    _refuse_unfit(workspace, params, path, name, listed)
    require_key(workspace)
    choose_epochs = has_chosen_epochs(workspace)
    with copying.scratch_folder(workspace) as scratch:
        zipped = path.suffix.lower() == ".zip" and path.is_file() and not link
        place = unzip(path, scratch / "unpacked") if zipped else path
        earlier = _earlier_table(workspace, params.datasets.get(name))
        if earlier and table_files(place):
            # Adding again, as for another model, must not forget who the people are.
            select = select.model_copy(update={"columns": earlier.select.columns | select.columns})
        if (known := params.datasets.get(name)) and known.select.own_ids:
            select = select.model_copy(update={"own_ids": True})
        task, whole = _recognise(place, path, select, partial(as_new, earlier=earlier))
        refuse_unfit(whole, place, select)
        select = whole.table.select if whole.table else select
        if whole.table and select.images:
            images = os.path.relpath(whole.table.folder, whole.table.path.parent)
            select = select.model_copy(update={"images": images})
        others = note_unused(unused_files(place, whole.cases, whole.tables))
        if name in (params.detectors if task else params.datasets):
            raise KneemlError(f"{name} already names another kind of data. Give another --name.")
        is_drawn = (place / PHANTOM_MARK).exists()
        if task and is_drawn and params_entries.real_data(workspace, task):
            raise KneemlError(f"{path} holds phantoms, and {task} has real data. They never mix.")
        if features and task != "xray":
            raise KneemlError(f"{path} holds no graded radiographs. Omit --features.")
        if task:  # It refuses a label that the data lacks, before anything is copied.
            model = params_entries.default_model(workspace, name, task, whole, label, is_drawn)
        if features:
            model = model[0], with_features(model[1], used(whole.cases), name)
        source = limit_people(whole, select.limit, params.split) if task else whole
        disk = [copying.disk_needed(whole)] if source.sparse else []
        lines = [f"{name}: {source.layout}, in {target}"]
        outside = [file for file in named_files(whole.cases) if not file.is_relative_to(place)]
        access = EVERYONE if is_drawn else access_to([path, *outside], workspace.root)
        lines += _keep_private(workspace, access)
        if link:
            copying.link(workspace, place, source, target)
        else:
            if copying.rewrites_table(place, source, target):
                as_copied = {"sheet": None, "encoding": None, "images": None, "merged": False}
                select = select.model_copy(update=as_copied)
            lines += copying.copy(place, source, target, scratch, replace, access)

    lines += source.reading
    if not task:
        detector = params_entries.enlist_boxes(workspace, name, listed, source, select)
        return Added(lines + source.notes + others + detector)
    lines += [*describe(source.cases), *source.notes, *others, *disk]
    write_unmatched(whole, listing := workspace.dataset(name).folder)
    lines += [] if whole.unmatched is None else [f"See {listing / UNMATCHED}"]
    lines += wrong_values(source.cases, task_named(task).conventions.ALLOWED)
    if prefixed(source.cases, "label_") != main_labels(source.cases) and not model[1].also:
        lines.append("To learn these OARSI grades beside KL, add the data again with --features.")
    dataset = Dataset(task=task, path=listed.as_posix(), select=select)
    params_entries.enlist(workspace, name, dataset)
    if task == "mri":
        lines += params_entries.match_views(workspace, source)
    if is_drawn:
        return Added(lines + params_entries.enlist_model(workspace, *model))
    drop_idle_sections(workspace)
    planned = plan_training(workspace, name, *model, choose_epochs)
    return Added(lines + planned.lines, planned.untrainable)


def _keep_private(workspace: Workspace, access: int) -> list[str]:
    """All that the pipeline makes of the data lands in these folders."""
    if access == EVERYONE:
        return []
    closed = []
    for name in (DATA, CORRECTIONS, "artifacts", "store", ".dvc/cache", ".dvc/tmp"):
        (folder := workspace.root / name).mkdir(parents=True, exist_ok=True)
        if restrict(folder, access):
            closed.append(f"{name}/")
    who = "you" if access == OWNER else "your group"
    note = f"Only {who} can read this data, and now only {who} can open {', '.join(closed)}."
    return [note] if closed else []


def _refuse_unfit(
    workspace: Workspace, params: Params, path: Path, name: str, target: Path
) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise KneemlError(f"--name {name}: use a-z, then a-z, 0-9, - and _, 64 at most.")
    if not path.exists():
        raise KneemlError(f"{path} does not exist. Check the path.")
    if workspace.root.resolve().is_relative_to(path.resolve()):
        raise KneemlError(f"{path} holds this workspace. Name the data's own folder.")
    known = params.datasets.get(name) or params.detectors.get(name)
    if known and Path(known.path) != target:
        raise KneemlError(f"{name} is already in {known.path}. Give another --name.")


def _earlier_table(workspace: Workspace, dataset: Dataset | None) -> Table | None:
    """The table of the data set that already has this name, as the pipeline reads it."""
    if dataset:
        form = task_named(dataset.task).reader.TABLE
        with suppress(KneemlError, OSError):
            return form.find(workspace.root / dataset.path, dataset.select)
    return None


def _recognise(
    place: Path, shown: Path, select: Selection, settle: Settle
) -> tuple[TaskName | None, Source]:
    """The task, which is None for a detector's boxes, and what the place holds."""
    readers = {task: task_named(task).reader for task in TASKS}
    matches = [(t, s) for t, r in readers.items() if (s := r.read_source(place, select, settle))]
    # A table outranks folders: exams in folders named 1 and 2 would pass for graded radiographs.
    matches = [entry for entry in matches if entry[1].tables] or matches
    if len(matches) > 1:
        raise KneemlError(f"{shown} holds data of several tasks. Add each part by itself.")
    if (select.visits or select.project) and not (matches and matches[0][1].layout == "OAI films"):
        raise KneemlError(f"{shown} is no OAI download of films. Omit --visits and --project.")
    if matches:
        return matches[0]
    if source := boxes.read_source(place, select, settle):
        return None, source
    layouts = "; ".join([*(reader.LAYOUTS for reader in readers.values()), boxes.LAYOUTS])
    advice = table_advice(place, select, readers["xray"].TABLE)
    fault = f"{advice} {shown} is in no layout that kneeml reads. These are: {layouts}."
    raise KneemlError(fault.lstrip())


def _name_after(path: Path) -> str:
    stem = path.name if path.is_dir() else path.stem
    plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode().lower()
    name = re.sub(r"[^a-z0-9]+", "-", plain).strip("-")
    return (name if name[:1].isalpha() else f"data-{name}").rstrip("-")[:64]
