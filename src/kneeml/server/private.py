"""Keeping patients' files from other accounts, and from Git."""

from contextlib import suppress
from pathlib import Path

from kneeml.errors import LOG, KneemlError
from kneeml.privacy import CLOSES_NEW_FOLDERS, HAS_MODES, OWNER, restrict


def make_private_folder(folder: Path) -> None:
    """On Windows, only a new one can be closed, so the user hears of any other at its first use."""
    is_open = not CLOSES_NEW_FOLDERS or (not HAS_MODES and folder.exists())
    if is_open and not (folder / ".gitignore").exists():
        LOG.warning(
            "%s will hold patients' files, and kneeml cannot close it to other accounts. Check "
            "who may read it, under Properties and Security.",
            folder,
        )
    with suppress(FileExistsError):
        folder.mkdir(OWNER, parents=True)
        write_gitignore(folder)


def close_to_others(*paths: Path) -> None:
    try:
        for path in paths:
            restrict(path, OWNER)
    except PermissionError:
        raise KneemlError(
            f"{path} is open to other accounts, and you may not change that. Run this as its "
            "owner, or give a --folder of your own."
        ) from None


def close_tree(path: Path) -> None:
    """The top comes last, so a closed top means that all of it was done."""
    close_to_others(*(inner for inner in path.rglob("*") if not inner.is_symlink()), path)


def write_gitignore(folder: Path) -> None:
    """Lines that the user wrote stay."""
    path = folder / ".gitignore"
    rules = path.read_bytes() if path.exists() else b""
    if b"*" not in rules.splitlines():
        with path.open("ab") as file:
            file.write(b"\n*\n" if rules else b"*\n")
