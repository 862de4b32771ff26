"""Bringing a download's files into the workspace, whole or not at all."""

import filecmp
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kneeml.data.manifest import prefixed, to_plain_csv, used
from kneeml.data.readers.archive import need_room
from kneeml.data.readers.own_table import file_role, row_numbers, stored_form
from kneeml.data.readers.source import PHANTOM_MARK, Source, named_files
from kneeml.data.readers.tables import Table
from kneeml.errors import KneemlError
from kneeml.files import scratch_beside, write_whole
from kneeml.outputs import Output, keep_as_backup
from kneeml.privacy import EVERYONE
from kneeml.runtime.folders import list_files
from kneeml.workspace import DATA, Workspace

Plan = dict[Path, Path]
"""Where each file comes from, by its place in the copy."""


@contextmanager
def scratch_folder(workspace: Workspace) -> Iterator[Path]:
    """On the disk of data/, so that its files can be moved there at no cost."""
    (data := workspace.root / DATA).mkdir(exist_ok=True)
    near = workspace.store if data.stat().st_dev == workspace.root.stat().st_dev else data
    with scratch_beside(near.absolute() / "copying") as folder:
        yield folder


def copy(
    place: Path,
    source: Source,
    target: Path,
    scratch: Path,
    replace: bool,
    access: int,
) -> list[str]:
    """Gives notes for the user."""
    if _lies_in(place, target):
        return _use_in_place(place, source, target)
    if source.table and rewrites_table(place, source, target):
        plan = _plan_table(source.table, source, scratch)
    else:
        plan = plan_folder(place)
    if source.sparse:
        wanted = {*named_files(used(source.cases)), *source.tables, place / PHANTOM_MARK}
        wanted.add(scratch / "table.csv")
        # The pipeline matches again. With only some of its films, a row in doubt would seem sure.
        while rivals := [s for s in source.studies if s & wanted and not s <= wanted]:
            wanted.update(*rivals)
        plan = {k: path for k, path in plan.items() if wanted & {path, *path.parents}}
    return carry_out(plan, target, scratch, replace, access)


def rewrites_table(place: Path, source: Source, target: Path) -> bool:
    """Whether the copy gets a table.csv in UTF-8, in place of the user's own file."""
    return not _lies_in(place, target) and (place.is_file() or _reaches_outside(source, place))


def _lies_in(place: Path, target: Path) -> bool:
    return place.resolve().is_relative_to(target.resolve())


def _folder_of(place: Path, source: Source) -> Path | None:
    """The folder from which the pipeline can read it as it is, if there is one."""
    folder = place if place.is_dir() else place.parent
    if place.is_file() and source.table:
        source.table.form.find(folder, source.table.select)  # Refuses a second table.
    return None if _reaches_outside(source, folder) else folder


def _use_in_place(place: Path, source: Source, target: Path) -> list[str]:
    if not (folder := _folder_of(place, source)) or folder.resolve() != target.resolve():
        raise KneemlError(f"{place} lies in {target}, where its copy goes. Give another --name.")
    if not copy_record(target).exists():
        write_whole(copy_record(target), "")
    return [f"Nothing was copied, as it is in {target} already."]


def delete_copy(workspace: Workspace, target: Path) -> list[str]:
    """Delete the files that `data add` put there. Gives notes for the user."""
    if copy_record(target).exists() and not target.is_symlink():
        with scratch_folder(workspace) as nothing:
            Output(target, copy_record(target)).replace(nothing)
        copy_record(target).unlink()
    if not os.path.lexists(target):
        return [f"Removed {target}."]
    return [
        f"Kept {len(list_files(target))} files in {target}: kneeml has no record of writing them "
        "as they are. Delete them yourself if you have another copy."
    ]


def copy_record(target: Path) -> Path:
    """Outside data/, so that it is no part of what DVC hashes."""
    return Workspace(target.parents[1]).store / "copies" / f"{target.name}.kneeml"


def link(workspace: Workspace, place: Path, source: Source, target: Path) -> None:
    folder = _folder_of(place, source)
    if not folder or workspace.root.resolve().is_relative_to(folder.resolve()):
        raise KneemlError(
            f"{place}: --link needs the table in a folder that holds all of its files and not the "
            "workspace, since DVC hashes that folder. Move the table, or leave out --link."
        )
    if target.exists() and not target.is_symlink():
        raise KneemlError(f"{target} is no link, so it is kept. Move it, or give another --name.")
    folder = folder.resolve() if folder.is_relative_to(target.absolute()) else folder
    target.parent.mkdir(exist_ok=True)
    target.unlink(missing_ok=True)
    target.symlink_to(folder)


def disk_needed(source: Source) -> str:
    named = named_files(used(source.cases))
    files = [file for path in named for file in (list_files(path) if path.is_dir() else [path])]
    size = sum(path.stat().st_size for path in files if path.exists()) / 1e9
    return (
        f"The files in use, of all people, take {size:.2f} GB. A copy needs {2 * size:.2f} GB with "
        "DVC's cache, and --link none. What preprocessing makes of them comes on top."
    )


def plan_folder(folder: Path) -> Plan:
    return {path.relative_to(folder): path for path in list_files(folder)}


def _plan_table(table: Table, source: Source, scratch: Path) -> Plan:
    """The files that a table names, wherever they are, and the table with their new paths."""
    rows, folder = table.cells.copy(), table.folder
    # A table that names studies stays as it is, and the pipeline matches it to them again.
    plan = {film.relative_to(folder): film for study in source.studies for film in study}
    for column in [] if plan else prefixed(source.cases, "file_"):
        for number, named in zip(row_numbers(source.cases), source.cases[column], strict=True):
            if not named:
                continue
            origin = Path(named)
            if origin.is_relative_to(folder):
                place = origin.relative_to(folder)
            else:
                parent = hashlib.sha256(bytes(origin.parent)).hexdigest()[:8]
                place = Path("elsewhere", parent, origin.name)
            rows.loc[number, file_role(table, column)] = place.as_posix()
            if origin.is_dir():
                plan |= {place / inner: path for inner, path in plan_folder(origin).items()}
            elif origin.exists():
                plan[place] = origin
    # Blank rows keep each row's number the same as in the user's own table.
    rows = stored_form(table, rows).reindex(range(2, rows.index.max() + 1))
    (scratch / "table.csv").write_bytes(to_plain_csv(rows).encode())
    return plan | {Path("table.csv"): scratch / "table.csv"}


def carry_out(
    plan: Plan, target: Path, scratch: Path, replace: bool, access: int = EVERYONE
) -> list[str]:
    """Without `replace`, files are only added. Gives notes for the user."""
    present = plan_folder(target)
    same = {
        place
        for place, path in present.items()
        if place in plan and filecmp.cmp(path, plan[place], shallow=False)
    }
    differs = len(same) < len(present)
    if differs and not replace:
        raise KneemlError(
            f"{target} holds files that differ from, or are not in, the new data. Give another "
            "--name, or --replace, which replaces only the files that kneeml copied there."
        )
    inputs = {origin.resolve() for origin in plan.values()}
    # Release 1 kept no record, and a clone has none: the folder may be the only copy.
    is_unknown = differs and not copy_record(target).exists()
    if is_unknown and any(path.is_relative_to(target.resolve()) for path in inputs):
        raise KneemlError(f"The new data names files in {target}. Give another --name.")
    kept = set() if is_unknown else same
    staged = _stage({k: origin for k, origin in plan.items() if k not in kept}, target, scratch)
    notes = []
    if is_unknown:
        backup = keep_as_backup(target, scratch.parents[1] / "replaced")
        notes.append(f"kneeml has no record of writing the old {target}, so it is now {backup}.")
    Output(target, copy_record(target), inputs, access).replace(staged, kept)
    if others := plan_folder(target).keys() - plan.keys():
        notes.append(
            f"Kept {len(others)} files in {target} that kneeml did not write as they are, such as "
            f"{min(others)}. They are read as a part of the data set."
        )
    return notes


def _stage(plan: Plan, target: Path, scratch: Path) -> Path:
    outside = [origin for origin in plan.values() if not origin.is_relative_to(scratch)]
    need_room(sum(origin.stat().st_size for origin in outside), target, scratch)
    (staged := scratch / "staged").mkdir()
    for place, origin in plan.items():
        (staged / place).parent.mkdir(parents=True, exist_ok=True)
        (shutil.move if origin.is_relative_to(scratch) else shutil.copy2)(origin, staged / place)
        (staged / place).chmod(0o644)
    return staged


def _reaches_outside(source: Source, folder: Path) -> bool:
    return not all(path.is_relative_to(folder) for path in named_files(source.cases))
