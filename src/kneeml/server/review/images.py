"""A case's pixels at full resolution, and a heat map's, as the page draws them."""

import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneeml.errors import FULL_INSTALL, KneemlError
from kneeml.reporting.overlays import in_box, without_padding
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.imaging.pixels import refuse_unless_finite, sample
from kneeml.runtime.imaging.volume import Volume
from kneeml.runtime.mri.exams import read_exams
from kneeml.runtime.mri.prepare import cut_view
from kneeml.runtime.xray.prepare import read_film
from kneeml.server.review.graders import Grader
from kneeml.server.review.records import Edges

WHITE, FILM = 2**16 - 1, "film"
CAN_EXPLAIN = find_spec("torch") is not None
_EXPLAINING = Lock()  # A network's hooks serve one caller at a time.
Planes = tuple[NDArray[np.uint16], dict[str, Any]]
"""A view's slices, rows and columns, and what the page is told of them."""


def as_bytes(planes: list[Planes]) -> bytes:
    """The length of a JSON list that describes them, that list, and each one's pixels."""
    text = json.dumps([facts | {"shape": pixels.shape} for pixels, facts in planes]).encode()
    text += b" " * (len(text) % 2)
    return b"".join([len(text).to_bytes(4, "little"), text, *(p.ravel().data for p, _ in planes)])


def images_of(case: Case, grader: Grader) -> list[Planes]:
    """A film stands upright, and an exam's views stand as radiologists display them."""
    if grader.task == "xray":
        film = read_film(case).upright()
        return [_planes(FILM, film.to_grey(film.stored)[None], aspect=film.aspect, numbers=[1])]
    planes = []
    for (side, view), volume in _volumes(case, grader).items():
        aspect = 1 if volume.spacing is None else volume.spacing[1] / volume.spacing[2]
        numbers = list(map(volume.number_of, range(len(volume.voxels))))
        planes.append(_planes(view, volume.voxels, knee=side, aspect=aspect, numbers=numbers))
    return planes


def heat_of(grader: Grader, answer: Answer) -> NDArray[np.float32]:
    if not CAN_EXPLAIN:
        raise KneemlError(f"Heat maps need torch. {FULL_INSTALL}")
    with _EXPLAINING:
        return np.asarray(_explainer(grader.name, grader.package).attribute(answer)[0])


@cache
def _explainer(name: str, package: Path) -> Any:
    from kneeml.reporting.explainer import Explainer  # It loads torch.

    return Explainer(name, package)


def heat_over(
    case: Case, grader: Grader, answer: Answer, heat: NDArray[np.float32], box: Edges
) -> list[Planes]:
    """Each with the `box` that it covers, and its plane for each of the image's `slices`."""
    heat = in_box(answer, without_padding(case, answer, heat)) if grader.task == "xray" else heat
    levels = (heat * (WHITE / (heat.max() or 1))).astype(np.uint16)
    if grader.task == "xray":
        return [(levels[None], {"view": FILM, "box": box, "slices": [0]})]
    planes = []
    for (side, view), volume in _volumes(case, grader).items():
        if side in (answer.side, ""):
            cut = cut_view(volume, view, grader.preprocess)
            gaps = np.abs(np.arange(len(volume.voxels))[:, None] - cut.slices)
            is_read = gaps.min(axis=1) <= max(np.diff(cut.slices).max(initial=0) / 2, 0.5)
            slices = np.where(is_read, gaps.argmin(axis=1), -1).tolist()
            view_heat = levels[grader.views.index(view)]
            planes.append((view_heat, {"view": view, "box": cut.box, "slices": slices}))
    return planes


def _volumes(case: Case, grader: Grader) -> dict[tuple[str, str], Volume]:
    """By side and view, from the series that the model reads."""
    exams = read_exams(case, grader.views, grader.preprocess.get("trained_sequences"))
    return {(exam.side, view): exam.view(view).volume for exam in exams for view in exam.sources}


def _planes(view: str, grey: NDArray[Any], **facts: Any) -> Planes:
    low, high = float(grey.min()), float(grey.max())
    refuse_unless_finite(np.array([low, high]))
    scaled = np.subtract(grey, low, dtype=np.float32, order="C")
    scaled *= WHITE / (high - low or 1)
    pixels = scaled.astype(np.uint16)
    window = np.percentile(sample(pixels), [0.5, 99.5]).tolist()
    return pixels, facts | {"view": view, "window": window}
