"""One case on its way from files to a network, the same in training and in serving."""

import io
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..core.geometry import Geometry
from ..core.joint_space import JointSpace
from .errors import Notice, Refusal

MAX_FILE_BYTES, MAX_FILES = 2**29, 5000
BOUNDED_ZIP = {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
"""The methods that stop unpacking at the size that a file states."""
SIDE_OF = {"l": "L", "left": "L", "r": "R", "right": "R", "": ""}
T = TypeVar("T")
Content = bytes | list[Path]
"""A file's bytes, or the files of a folder."""


class Contents(Mapping[str, bytes]):
    """Gives a folder as a zip file, which is how a server gets it, but only when it is asked."""

    def __init__(self, given: Mapping[str, Content]) -> None:
        self.given = given

    def __getitem__(self, name: str) -> bytes:
        return _as_bytes(self.given[name])

    def __contains__(self, name: object) -> bool:
        return name in self.given

    def __iter__(self) -> Iterator[str]:
        return iter(self.given)

    def __len__(self) -> int:
        return len(self.given)


@dataclass(frozen=True)
class Case:
    files: Mapping[str, bytes]
    """By input, such as `image`. Inputs that were not given are absent."""
    options: dict[str, str] = field(default_factory=dict)
    """Such as `side`. Options that were not given are absent."""
    source: str = ""
    """What its answers call it."""
    derived: dict[str, Any] = field(default_factory=dict, repr=False)
    """What follows from the files alone. The two knees of a film share it."""

    def content(self, name: str) -> Content:
        return (self.files.given if isinstance(self.files, Contents) else self.files)[name]

    def side(self) -> str:
        """L or R, or blank if none was given."""
        if (side := SIDE_OF.get(self.options.get("side", "").lower())) is None:
            raise Refusal("the side must be L or R")
        return side

    def once(self, name: str, compute: Callable[[], T]) -> T:
        if name not in self.derived:
            self.derived[name] = compute()
        value: T = self.derived[name]
        return value


@dataclass(frozen=True)
class Prepared:
    array: NDArray[np.uint8]
    fields: dict[str, str | int] = field(default_factory=dict)
    """What an answer says of it besides the prediction."""
    warnings: tuple[Notice, ...] = ()
    spacing: tuple[float, float] | None = None
    uids: dict[str, str] = field(default_factory=dict)
    needs_reader: bool = False
    """Whether something in it, such as metal, may mislead the network."""
    slices: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """By view, the source's number for each of the array's slices."""
    geometry: Geometry | None = None
    """Of a radiograph's crop."""
    measure: Callable[[], JointSpace] | None = None
    """Gives its widths when they are asked for, since training has no use for them."""


@dataclass(frozen=True)
class Unusable:
    """A part of a case, such as one knee of two, that gets a row with no answer."""

    reason: Notice
    fields: dict[str, str | int]


def read_input(path: Path) -> bytes:
    """A file's bytes, or a folder as a zip file."""
    return _as_bytes(read_content(path))


def read_content(path: Path) -> Content:
    try:
        if path.is_dir():
            return _files_in(path)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise Refusal(f"the file is larger than {MAX_FILE_BYTES >> 20} MiB")
        return path.read_bytes()
    except FileNotFoundError:
        raise Refusal("the file is missing") from None
    except OSError as error:
        raise Refusal(f"the file cannot be read: {error.strerror}") from None


def _files_in(folder: Path) -> list[Path]:
    files = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    if len(files) > MAX_FILES or sum(path.stat().st_size for path in files) > MAX_FILE_BYTES:
        raise Refusal(f"the folder holds over {MAX_FILES} files or {MAX_FILE_BYTES >> 20} MiB")
    return files


def _as_bytes(content: Content) -> bytes:
    if isinstance(content, bytes):
        return content
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        for number, path in enumerate(content):
            archive.writestr(str(number), read_input(path))
    return zipped.getvalue()
