"""The one writer for places that users name or share with kneeml.

It replaces or deletes a file only if kneeml wrote those very bytes there, and never an input.
What it writes is no more open than the inputs, and is not offered to Git.
"""

import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from kneeml.errors import KneemlError
from kneeml.files import clear_drafts, scratch_beside
from kneeml.privacy import access_to, hide_from_git, restrict
from kneeml.runtime.hashing import digest

FORMAT = 1


@dataclass(frozen=True)
class Kind:
    """What a command writes."""

    name: str
    files: tuple[str, ...] = ()
    """Those that it always writes, which are checked before any long work."""
    opening: bytes | None = None
    """A pattern for how the first of them begins. Release 1 kept no record to know it by."""
    needs_own_folder: bool = False


class Output:
    """The files that one command has written under a folder, as its record lists them."""

    def __init__(
        self, folder: Path, record: Path, inputs: Iterable[Path] = (), access: int | None = None
    ) -> None:
        """`access` is who may read the files. By default, it is whoever can read the inputs."""
        self.folder, self.record = folder.resolve(), record
        self._inputs = {path.resolve() for path in inputs}
        self._access = access
        self._written: dict[Path, set[str]] = {}
        """By file, the hash of each content that it was given."""
        self._bytes_read = 0
        self._read_record()

    def is_own(self, name: Path) -> bool:
        path = self.folder / name
        if path.resolve() != path or not path.is_file():
            return False
        hashed = digest(path).hex()
        if hashed not in self._written.get(name, ()):
            self._read_record()  # Another process may just have written it.
        return hashed in self._written.get(name, ())

    def check(self, name: Path, even_unrecorded: bool = False) -> None:
        """Refuse unless a file may be written under this name."""
        path = self.folder / name
        for parent in (self.folder / part for part in name.parents):
            if parent.is_symlink() or (parent.exists() and not parent.is_dir()):
                raise KneemlError(f"{parent} is no plain folder. Move it, or name another place.")
        if not os.path.lexists(path):
            return
        if path in self._inputs:
            raise KneemlError(f"{path} is one of the inputs. Name another place for the output.")
        if path.is_symlink() or not path.is_file():
            what = "a folder" if path.is_dir() else "no plain file"
            raise KneemlError(f"{path} is {what}, and a file would take its place. Name another.")
        if sys.platform == "win32":
            try:
                path.replace(path)
            except PermissionError:
                raise KneemlError(
                    f"{path} is open in another program, or you may not change it. Close it, or "
                    "name another place."
                ) from None
        if not even_unrecorded and not self.is_own(name):
            why = "has changed since kneeml wrote it"
            if name not in self._written:
                why = "was not written by this command"
            raise KneemlError(f"{path} {why}, so it is kept. Move it, or name another place.")

    def replace(self, draft: Path, keep: Collection[Path] = (), back_up: bool = False) -> None:
        """Move the draft folder's files in, and delete the earlier ones, apart from `keep`.

        With `back_up`, a file that is in the way and not on record is renamed, and not refused.
        """
        new = {path.relative_to(draft): path for path in draft.rglob("*") if path.is_file()}
        for name in new:
            self.check(name, back_up)
        stale = [name for name in self._written.keys() - new.keys() - {*keep} if self.is_own(name)]
        for name in stale:
            if self.folder / name in self._inputs:
                self.check(name)

        access = self._access or access_to(self._inputs, self.folder)
        if new:
            self.folder.mkdir(access, parents=True, exist_ok=True)
            tops = {self.folder / name.parts[0] for name in new}
            hide_from_git([*sorted(tops), self.record.resolve()], self.folder)
        # The record comes first, so that a kill leaves no file of ours unknown.
        self._record({name: digest(path).hex() for name, path in new.items()})
        for name, path in new.items():
            place = self.folder / name
            if back_up and place.exists() and place.stat().st_size:
                print(f"The earlier {name} is now {keep_as_backup(place)}.", file=sys.stderr)
            place.parent.mkdir(parents=True, exist_ok=True)
            restrict(path, access)
            path.replace(place)
        for name in stale:
            (self.folder / name).unlink(missing_ok=True)
        for folder in sorted({parent for name in stale for parent in name.parents}, reverse=True):
            with suppress(OSError):  # It still holds something.
                (self.folder / folder).rmdir()

    def _read_record(self) -> None:
        if not os.path.lexists(self.record):
            return
        if self.record.is_symlink() or not self.record.is_file():
            raise KneemlError(f"{self.record} is where kneeml lists what it wrote. Move it away.")
        with self.record.open("rb") as file:
            file.seek(self._bytes_read)
            lines, self._bytes_read = file.readlines(), file.tell()
        for line in lines:
            with suppress(ValueError, KeyError, TypeError):  # A kill can cut a line short.
                entry = json.loads(line)
                if entry["format"] == FORMAT and not (name := Path(entry["file"])).is_absolute():
                    self._written.setdefault(name, set()).add(entry["sha256"])

    def _record(self, hashes: dict[Path, str]) -> None:
        """Lines are only added, so writers that run at once do not lose each other's."""
        lines = [
            json.dumps({"format": FORMAT, "file": name.as_posix(), "sha256": hashed})
            for name, hashed in hashes.items()
            if hashed not in self._written.get(name, ())
        ]
        self.record.parent.mkdir(parents=True, exist_ok=True)
        with self.record.open("a", encoding="utf-8") as file:
            file.write("".join(f"\n{line}" for line in lines))


@contextmanager
def writing_folder(folder: Path, kind: Kind, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """An empty folder to write into. Its files then take the place of the command's last ones."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise KneemlError(f"{folder} is no folder. Name a folder for the output.")
    output = output_in(folder, kind, inputs)
    back_up = not output.record.exists() and _is_from_release_1(folder, kind)
    is_first = not output.record.exists() and not back_up
    if kind.needs_own_folder and is_first and any(folder.glob("[!.]*")):
        raise KneemlError(f"{folder} holds other files than `{kind.name}`'s. Name a new folder.")
    for name in kind.files:
        output.check(Path(name), back_up)
    clear_drafts(output.folder.parent)
    # Inside the folder, it is sure to be on the same disk.
    near = output.folder / kind.name if folder.exists() else output.folder
    with scratch_beside(near) as draft:
        yield draft
        output.replace(draft, back_up=back_up)


@contextmanager
def writing_file(
    path: Path, opening: bytes | None = None, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """Where to write a file that then takes the path's place. See `Kind` for `opening`."""
    if not path.parent.is_dir():
        raise KneemlError(f"The folder of {path} does not exist. Create it.")
    if path.exists() and not path.is_file():
        what = "a folder" if path.is_dir() else "no plain file"
        raise KneemlError(f"{path} is {what}. Name a file, or leave the option out.")
    path = path.resolve()
    # An empty file, as mktemp leaves it, holds nothing to lose.
    kind = Kind(path.name, (path.name,), opening + rb"|\Z" if opening else rb"\Z")
    with writing_folder(path.parent, kind, inputs) as draft:
        (draft.parent / ".gitignore").write_bytes(b"*")  # A kill leaves the draft behind.
        yield draft / path.name


def output_in(folder: Path, kind: Kind, inputs: Iterable[Path] = ()) -> Output:
    return Output(folder, folder / f".{kind.name}.kneeml", inputs)


def keep_as_backup(path: Path, folder: Path | None = None) -> Path:
    """Rename a file or a folder to the first free name of NAME.bak, NAME.2.bak and so on."""
    backup = backup_name((folder or path.parent) / path.name)
    backup.parent.mkdir(parents=True, exist_ok=True)
    return path.rename(backup)


def backup_name(path: Path) -> Path:
    names = (f"{path}.bak" if number == 1 else f"{path}.{number}.bak" for number in count(1))
    return Path(next(name for name in names if not os.path.lexists(name)))


def _is_from_release_1(folder: Path, kind: Kind) -> bool:
    if not kind.opening or not (first := folder / kind.files[0]).is_file():
        return False
    with first.open("rb") as file:
        return bool(re.match(kind.opening, file.read(2000), re.DOTALL))
