"""Bringing a download's files into the workspace, whole or not at all."""

import filecmp
import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

from kneeml.data.archive import need_room
from kneeml.data.source import PHANTOM_MARK, Source, list_files
from kneeml.errors import KneemlError
from kneeml.manifest import prefixed
from kneeml.paths import LINKED, STORE

Plan = dict[Path, Path]
"""Where each file comes from, by its place in the copy."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """On the workspace's disk, so that its files can be moved into data/ at no cost."""
    STORE.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=STORE) as folder:
        yield Path(folder).absolute()


def copy(
    place: Path, source: Source, reader: ModuleType, target: Path, scratch: Path, replace: bool
) -> None:
    if place.is_file() or _reaches_outside(source, place):
        plan = _plan_table(source.tables[0], source, reader, scratch)
    else:
        plan = plan_folder(place)
    if source.sparse:
        wanted = {*_files(source, only_used=True), *source.tables, place / PHANTOM_MARK}
        wanted.add(scratch / "table.csv")
        plan = {k: path for k, path in plan.items() if wanted & {path, *path.parents}}
    if not replace and not _holds_only_part_of(target, plan):
        raise KneemlError(
            f"{target} holds files that differ from, or are not in, the new data. "
            "Give --replace to overwrite it, or another --name."
        )
    carry_out(plan, target, scratch, replace)


def link(place: Path, source: Source, reader: ModuleType, target: Path) -> None:
    folder = place if place.is_dir() else place.parent
    if place.is_file():
        reader.TABLE.find(folder)  # Refuses a second table.
    if _reaches_outside(source, folder) or Path.cwd().is_relative_to(folder.resolve()):
        raise KneemlError(
            f"{place}: --link needs the table in a folder that holds all of its files and not the "
            "workspace, since DVC hashes that folder. Move the table, or leave out --link."
        )
    LINKED.mkdir(exist_ok=True)
    target.unlink(missing_ok=True)
    target.symlink_to(folder)


def disk_needed(source: Source) -> str:
    named = _files(source, only_used=True)
    files = [file for path in named for file in (list_files(path) if path.is_dir() else [path])]
    size = sum(path.stat().st_size for path in files if path.exists()) / 1e9
    return (
        f"The files in use, of all people, take {size:.2f} GB. A copy needs {2 * size:.2f} GB with "
        "DVC's cache, and --link none. What preprocessing makes of them comes on top."
    )


def plan_folder(folder: Path) -> Plan:
    return {path.relative_to(folder): path for path in list_files(folder)}


def _plan_table(table: Path, source: Source, reader: ModuleType, scratch: Path) -> Plan:
    """The files that a table names, wherever they are, and the table with their new paths."""
    plan: Plan = {}
    rows = reader.TABLE.read(table)
    for column in prefixed(source.cases, "file_"):
        for number, named in source.cases[column].items():
            if not named:
                continue
            origin = Path(named)
            if origin.is_relative_to(table.parent):
                place = origin.relative_to(table.parent)
            else:
                parent = hashlib.sha256(bytes(origin.parent)).hexdigest()[:8]
                place = Path("elsewhere", parent, origin.name)
            rows.loc[number, reader.table_column(column)] = place.as_posix()
            if origin.is_dir():
                plan |= {place / inner: path for inner, path in plan_folder(origin).items()}
            elif origin.exists():
                plan[place] = origin
    if not plan:
        raise KneemlError(
            f"{table}: none of its files exist. Make its paths absolute, or relative to its folder."
        )
    # Blank rows keep each row's number the same as in the user's own table.
    rows = rows.reindex(range(2, rows.index.max() + 1))
    rows.to_csv(scratch / "table.csv", index=False)
    return plan | {Path("table.csv"): scratch / "table.csv"}


def _holds_only_part_of(target: Path, plan: Plan) -> bool:
    """Whether carrying out the plan would only add to what is there."""
    return not target.exists() or all(
        place in plan and filecmp.cmp(path, plan[place])
        for place, path in plan_folder(target).items()
    )


def carry_out(plan: Plan, target: Path, scratch: Path, replace: bool) -> None:
    needed = {k: origin for k, origin in plan.items() if replace or not (target / k).exists()}
    outside = [origin for origin in needed.values() if not origin.is_relative_to(scratch)]
    need_room(sum(origin.stat().st_size for origin in outside), target, scratch)
    staged = scratch / "staged"
    for place, origin in needed.items():
        (staged / place).parent.mkdir(parents=True, exist_ok=True)
        (shutil.move if origin.is_relative_to(scratch) else shutil.copy2)(origin, staged / place)
        (staged / place).chmod(0o644)
    if replace and target.exists():
        shutil.move(target, scratch / "replaced")
    for place in needed:
        (target / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(staged / place, target / place)


def _files(source: Source, only_used: bool = False) -> set[Path]:
    cases = source.cases
    if only_used and "reason" in cases:
        cases = cases[cases["reason"] == ""]
    return {
        Path(path) for path in cases[prefixed(cases, "file_")].fillna("").to_numpy().flat if path
    }


def _reaches_outside(source: Source, folder: Path) -> bool:
    return not all(path.is_relative_to(folder) for path in _files(source))
