"""From an exam's files to the array that the network sees: views, slices, rows, columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..case import Case, Prepared
from ..errors import Refusal
from ..imaging import dicom
from ..imaging.pixels import resize, window
from .geometry import SHAPE_RULE, is_stack
from .views import STUDY, read_views

OPTIONS = ()
REQUIREMENTS = ("pillow", "nibabel", *dicom.REQUIREMENTS)


def inputs(settings: Mapping[str, Any]) -> list[str]:
    return [*settings["views"], STUDY]


def fields(settings: Mapping[str, Any]) -> dict[str, str]:
    return {f"weight_{view}": "double" for view in settings["views"]}


def shape(settings: Mapping[str, Any]) -> tuple[int, ...]:
    return len(settings["views"]), settings["slices"], settings["size"], settings["size"]


def prepare(case: Case, settings: Mapping[str, Any]) -> list[Prepared]:
    """A missing view stays all zeros, which is how the network knows."""
    views = read_views(case, settings["views"])
    array, warnings = np.zeros(shape(settings), np.uint8), []
    for index, name in enumerate(settings["views"]):
        if name not in views:
            warnings.append(f"the {name} view is missing")
            continue
        try:
            array[index] = window(_resample(views[name].voxels, settings))
        except Refusal as refusal:
            raise Refusal(f"{name}: {refusal}") from None
        warnings += views[name].warnings

    given, trained = {view.format for view in views.values()}, settings.get("trained_formats", ())
    if "NPY" in trained and (oriented := sorted(given - {"NPY"})):
        warnings.append(
            "the model learnt from NPY files, which state no orientation, and may not read "
            f"{oriented[0]} the same way"
        )
    elif trained and "NPY" in given - set(trained):
        warnings.append("NPY files state no orientation, and were taken as displayed")
    study = max(view.study_uid for view in views.values())
    uids = {"StudyInstanceUID": study} if study else {}
    return [Prepared(array, warnings=tuple(warnings), uids=uids)]


def _resample(voxels: NDArray[Any], settings: Mapping[str, Any]) -> NDArray[np.float32]:
    if not is_stack(voxels.shape):
        raise Refusal(f"its shape is {voxels.shape}. {SHAPE_RULE}")
    _, slices, size, _ = shape(settings)
    top, left = (round(count * (1 - settings["field"]) / 2) for count in voxels.shape[1:])
    middle = voxels[:, top : -top or None, left : -left or None]
    planes = np.stack([resize(plane, size, size).ravel() for plane in middle])
    return resize(planes, slices, size * size).reshape(slices, size, size)
