"""Keeping what is made from patients' files as private as those files, and out of Git."""

import os
import re
import stat
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

EVERYONE, GROUP, OWNER = 0o777, 0o770, 0o700
"""Who may read something, as the bits of a mode that it may keep."""
# Windows has access lists in place of modes. kneeml neither reads nor changes them, but from Python
# 3.12.4 on, a folder that is made with the mode `OWNER` is closed, with all that is written in it.
HAS_MODES = sys.platform != "win32"
CLOSES_NEW_FOLDERS = HAS_MODES or sys.version_info >= (3, 12, 4)


def access_to(sources: Iterable[Path], target: Path) -> int:
    """Who can read all of these files and folders. Folders above `target` too hide nothing more."""
    if sys.platform == "win32":
        return OWNER
    target = target.resolve()
    above = {target, *target.parents}
    there = next(path for path in (target, *target.parents) if path.exists()).stat()
    # New files get the folder's group only where it says so.
    group = there.st_gid if there.st_mode & stat.S_ISGID else os.getegid()
    access = EVERYONE
    for path, needed in _on_the_way(sources, above):
        with suppress(OSError):  # What is not there is read by nobody.
            state = path.stat()
            if not state.st_mode & needed:
                if not (state.st_mode & needed << 3 and state.st_gid == group):
                    return OWNER
                access = GROUP
    return access


def _on_the_way(sources: Iterable[Path], seen: set[Path]) -> Iterator[tuple[Path, int]]:
    for source in map(Path.resolve, sources):
        for folder in set(source.parents) - seen:
            seen.add(folder)
            yield folder, stat.S_IXOTH
        yield source, stat.S_IROTH
        for parent, folders, files in os.walk(source):
            yield from ((Path(parent, name), stat.S_IXOTH) for name in folders)
            yield from ((Path(parent, name), stat.S_IROTH) for name in files if name[0] != ".")


def restrict(path: Path, access: int) -> bool:
    """Take from its mode what `access` does not allow, and say whether there was any."""
    mode = stat.S_IMODE(path.stat().st_mode)
    if excess := HAS_MODES and mode & 0o777 & ~access:
        path.chmod(mode & ~excess)
    return bool(excess)


def hide_from_git(paths: Iterable[Path], near: Path) -> None:
    """Exclude them in whichever repository holds the folder `near`, unless it ignores them."""
    if not (top := next((p for p in (near, *near.parents) if _is_repository(p)), None)):
        return
    names = ["/" + path.relative_to(top).as_posix() for path in paths if path.is_relative_to(top)]
    ignored = git(top, "check-ignore", "--stdin", "-z", given="\0".join(f".{n}" for n in names))
    offered = [name for name in names if f".{name}" not in ignored.split("\0")]
    exclude_from_git(top, [re.sub(r"[\\*?\[ ]", r"\\\g<0>", name) for name in offered])


def exclude_from_git(top: Path, patterns: list[str]) -> None:
    """In the repository's own list, which is no file of the user's and is never committed."""
    if patterns and (place := git(top, "rev-parse", "--git-path", "info/exclude")):
        (path := top / place).parent.mkdir(exist_ok=True)
        lines = [pattern.replace("\n", "?") for pattern in patterns]
        with path.open("ab") as file:
            file.write(os.fsencode("\n".join(["", *lines, ""])))


def _is_repository(folder: Path) -> bool:
    """In a linked work tree, .git is a file. Git would wait for ever on a pipe of that name."""
    return any(os.path.isfile(folder / name) for name in (".git/HEAD", ".git"))  # noqa: PTH113


def git(folder: Path, *arguments: str, given: str = "") -> str:
    """What it prints, which is nothing if it fails or is not installed."""
    # From a damaged repository, Git would go on to the one around it.
    ceiling = str(folder.resolve().parent) if _is_repository(folder) else ""
    with suppress(FileNotFoundError):
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=os.environ | {"GIT_CEILING_DIRECTORIES": ceiling},
            input=os.fsencode(given),
            capture_output=True,
        )
        return os.fsdecode(done.stdout).strip()
    return ""
