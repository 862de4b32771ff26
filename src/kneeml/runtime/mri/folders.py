"""The exams in a user's folder, which no table lists."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..case import MAX_FILE_BYTES
from ..errors import Irrelevant, Refusal
from ..folders import is_system_file, visible_files
from ..imaging.dicom import is_dicom_file
from ..imaging.volume import plane_across
from .exams import STUDY
from .files import File
from .frames import FrameReader
from .geometry import PLANE_WORDS, plane_of
from .stack import normal_of

SUFFIXES = (".npy", ".nii", ".nii.gz", ".zip", ".dcm")


def exams_in(place: Path, inputs: Sequence[str]) -> list[dict[str, Path]]:
    """Each one's place as `case`, and each of its inputs as `file_` and the input's name."""
    if place.is_file():
        is_study = place.suffix.lower() == ".zip" or is_dicom_file(place)
        view = STUDY if is_study else plane_of(place.name)
        return [{"case": place, f"file_{view}": place}] if view else []
    children, files = [p for p in sorted(place.iterdir()) if not is_system_file(Path(p.name))], {}
    for view in inputs:
        named = [path for path in children if path.name.lower().partition(".")[0] == view]
        alike = [path for path in children if plane_of(path.name) == view]
        volumes = [path for path in named if path.is_dir() or _is_volume(path)]
        if len(volumes := volumes or list(filter(_is_volume, alike))) == 1:
            files[f"file_{view}"] = volumes[0]
    if files and not any(map(_is_slice, files.values())):
        return [{"case": place, **files}]
    if _is_one_study(place, children):
        return [{"case": place, f"file_{STUDY}": place}]
    exams = [path for path in children if path.is_dir() or path.suffix.lower() == ".zip"]
    return [exam for path in exams for exam in exams_in(path, inputs)]


def _is_slice(path: Path) -> bool:
    return path.suffix.lower() == ".dcm"


def _is_one_study(place: Path, children: list[Path]) -> bool:
    """Whether its DICOM files are one exam's, which may have a folder for each series."""
    if any(p.is_file() and p.name.upper() != "DICOMDIR" and is_dicom_file(p) for p in children):
        return True
    visits, wholes = set[tuple[str, str]](), 0
    for folder in filter(Path.is_dir, children):
        seen = _glance(folder)
        visits |= {visit for visit, _ in seen}
        # An anonymiser may leave no person or day, but only a whole exam has all three planes.
        wholes += len({plane for _, plane in seen}) == len(PLANE_WORDS)
        if len(visits) > 1 or wholes > 1 or (not seen and _holds_views(folder)):
            return False
    return bool(visits)


def _holds_views(folder: Path) -> bool:
    return any(_is_volume(path) and plane_of(path.name) for path in visible_files(folder))


def _glance(folder: Path) -> set[tuple[tuple[str, str], str]]:
    """The people and days of a folder's MR images, each with a plane."""
    seen, reader = set(), FrameReader()
    for path in visible_files(folder):
        with suppress(Refusal):
            for header in {frame.header for frame in reader.read(File(path, MAX_FILE_BYTES))}:
                if not header.unwanted or header.unwanted.code == Irrelevant.code:
                    seen.add(((header.person, header.day), plane_across(normal_of(header))))
    return seen


def _is_volume(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES) and not path.name.startswith(".")
