"""From an exam's files to its named views, each as radiologists display it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from ..case import Case
from ..errors import Refusal
from ..imaging.dicom import is_dicom, text
from ..imaging.series import Series, sort_series, unzip_slices
from ..imaging.volume import Volume, read_nifti, read_npy
from .geometry import PLANE_WORDS, plane_of, words

STUDY = "study"
_FLUID_SENSITIVE = {"t2", "pd", "pdw", "t2w", "stir", "tirm", "fs", "spair"}


@dataclass(frozen=True)
class View:
    voxels: NDArray[Any]
    """Slices, rows, columns."""
    format: str
    warnings: tuple[str, ...] = ()
    study_uid: str = ""


def read_views(case: Case, names: Sequence[str]) -> dict[str, View]:
    """Those of the named views that the exam has. A view's own file wins over the study."""
    study = sort_series(unzip_slices(case.files[STUDY])) if STUDY in case.files else []
    views = {}
    for name in names:
        try:
            if name in case.files:
                views[name] = _read_view(case.files[name], name)
            elif fitting := candidates(study, name):
                views[name] = _from_series(fitting, name)
        except Refusal as refusal:
            raise Refusal(f"{name}: {refusal}") from None
    if not views:
        raise Refusal(f"the exam has none of these views: {', '.join(names)}")
    return views


def candidates(study: Sequence[Series], name: str) -> list[Series]:
    """The series that could be this view, best first. Its name's other words must describe them."""
    plane = plane_of(name)
    wanted = words(name) - set(PLANE_WORDS.get(plane or "", ()))
    fitting = [s for s in study if plane in (None, s.plane) and wanted <= words(s.description)]
    return sorted(fitting, key=_rank)


def _rank(series: Series) -> tuple[bool, bool, int, int]:
    named = words(series.description)
    shows_fluid = bool(named & _FLUID_SENSITIVE) and "t1" not in named
    derived = "DERIVED" in text(series.slices[0], "ImageType")
    return derived, not shows_fluid, -len(series.slices), series.number


def _read_view(data: bytes, name: str) -> View:
    if data.startswith(b"PK"):
        study = sort_series(unzip_slices(data))
        in_plane = [series for series in study if series.plane == plane_of(name)]
        return _from_series(candidates(study, name) or sorted(in_plane or study, key=_rank), name)
    if is_dicom(data):
        raise Refusal("one DICOM file is not a series; give the folder, or a zip of it")
    return _orient(read_npy(data) if data.startswith(b"\x93NUMPY") else read_nifti(data), name)


def _from_series(ranked: Sequence[Series], name: str) -> View:
    best, warnings = ranked[0], []
    if len(ranked) > 1:
        warnings.append(f"{name}: chose series {best.number} of {len(ranked)} that fit")
    if best.has_gaps:
        warnings.append(f"{name}: slices are missing")
    view = _orient(best.volume(), name, *warnings)
    return replace(view, study_uid=text(best.slices[0], "StudyInstanceUID"))


def _orient(volume: Volume, name: str, *warnings: str) -> View:
    plane = plane_of(name) or volume.plane or "sagittal"
    if volume.plane not in (None, plane):
        raise Refusal(f"its slices are {volume.plane}; give it as that view")
    return View(volume.displayed(plane), volume.format, warnings)
