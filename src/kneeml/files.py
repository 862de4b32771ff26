"""Writing files so that a kill or a full disk never leaves a part of one.

`replacing` is for kneeml's own places, such as artifacts/. See `outputs` for those that users name.
"""

import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_LOCK, _MARK = "lock", "made-by-kneeml"
_RESERVED_ON_WINDOWS = re.compile(
    r'[<>:"|?*\x00-\x1f]|[. ]$|^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\.|$)',
    re.IGNORECASE,
)


def is_plain_name(name: str, platform: str = sys.platform) -> bool:
    """Whether it makes one file of just that name in a folder, and no device or other place."""
    if platform == "win32" and _RESERVED_ON_WINDOWS.search(name):
        return False
    return name not in ("", ".", "..") and not {*name} & {*"/\\\0"}


def clear_drafts(folder: Path) -> None:
    """Delete what killed writers left in it. The system has freed their locks."""
    for mark in folder.glob(f".*.draft/{_MARK}"):
        with suppress(OSError):
            # Windows deletes no lock that is held.
            FileLock(mark.with_name(_LOCK)).acquire(timeout=0).lock.release()
            shutil.rmtree(mark.parent)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """An empty folder on the path's disk, which no other writer shares."""
    path.parent.mkdir(parents=True, exist_ok=True)
    clear_drafts(path.parent)
    # Not mkdtemp, which on Windows tries for hours in a folder that it may not write to.
    (holder := path.parent / f".{path.name[:40]}.{secrets.token_hex(5)}.draft").mkdir(0o700)
    try:
        with FileLock(holder / _LOCK):
            (holder / _MARK).touch()
            (holder / "scratch").mkdir()
            yield holder / "scratch"
    except OSError as error:
        if error.errno and not error.filename:  # A failed write does not say which file it was.
            error.filename = str(path)
        raise
    finally:
        shutil.rmtree(holder, ignore_errors=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Where to write a file or a folder that takes the path's place once it is whole."""
    with scratch_beside(path) as scratch:
        yield (draft := scratch / path.name)
        if path.is_dir() and draft.is_dir():
            path.rename(draft.with_name(f"old {path.name}"))
        draft.replace(path)


def write_whole(path: Path, content: str | bytes) -> None:
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    with replacing(path) as draft:
        draft.write_bytes(data)
