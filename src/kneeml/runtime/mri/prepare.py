"""From an exam's files to the array that the network sees: views, slices, rows, columns."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..case import Case, Prepared, Unusable
from ..errors import Notice, Refusal
from ..imaging import dicom
from ..imaging.pixels import window
from ..imaging.volume import Volume
from .exams import KNEES, STUDY, Exam, naming, read_exams
from .familiarity import Familiar
from .field import Cut, cut_millimetres, cut_share
from .geometry import SHAPE_RULE, is_stack, plane_of

OPTIONS = ("side",)
REQUIREMENTS = ("pillow", "nibabel", *dicom.REQUIREMENTS)
UNFAMILIAR = "it is unlike the training data, and may show no knee"


def inputs(settings: Mapping[str, Any]) -> list[str]:
    return [*settings["views"], STUDY]


def fields(settings: Mapping[str, Any]) -> dict[str, str]:
    weights = {f"weight_{view}": "double" for view in settings["views"]}
    used = {f"used_{view}": "string" for view in settings["views"]}
    return weights | {"side": "string"} | used | {"not_used": "string"}


def shape(settings: Mapping[str, Any]) -> tuple[int, ...]:
    return len(settings["views"]), settings["slices"], settings["size"], settings["size"]


def prepare(case: Case, settings: Mapping[str, Any]) -> list[Prepared | Unusable]:
    exams = read_exams(case, settings["views"], settings.get("trained_sequences"))
    side = case.side()
    if side and not (exams := [exam for exam in exams if exam.side in (side, "")]):
        raise Refusal(f"by its DICOM headers, the exam holds no {KNEES[side]} knee")
    parts: list[Prepared | Unusable] = []
    for exam in exams:
        try:
            parts.append(_prepare(exam, exam.side or side, settings))
        except Refusal as refusal:
            parts.append(Unusable(refusal.reason, {"side": exam.side}))
    reasons = [part.reason for part in parts if isinstance(part, Unusable)]
    if len(reasons) == len(parts):
        raise Refusal(reasons[0])
    return parts


def _prepare(exam: Exam, side: str, settings: Mapping[str, Any]) -> Prepared:
    """A missing view stays all zeros, which is how the network knows."""
    array, warnings, formats = np.zeros(shape(settings), np.uint8), [], set()
    cells: dict[str, str | int] = {"side": side} if side else {}
    numbers: dict[str, tuple[int, ...]] = {}
    uids: dict[str, str] = {}
    for index, name in enumerate(settings["views"]):
        if name not in exam.sources:
            warnings.append(Notice("missing_view", f"the {name} view is missing"))
            continue
        view = exam.view(name)
        with naming(name):
            cut = cut_view(view.volume, name, settings)
            array[index] = window(cut.voxels)
        doubts = [*view.volume.doubts, *cut.doubts]
        warnings += [Notice("doubted_view", f"{name}: {doubt}") for doubt in doubts]
        familiar = "folder" in settings and Familiar.load(settings["folder"], name)
        if familiar and not familiar.knows(array[index]):
            warnings.append(Notice("unfamiliar", f"{name}: {UNFAMILIAR}"))
        cells[f"used_{name}"] = view.used
        cells |= {f"sequence_{name}": view.sequence} if view.sequence else {}
        uids |= {"StudyInstanceUID": view.study_uid} if view.study_uid else {}
        numbers[name] = tuple(view.volume.number_of(place) for place in cut.slices)
        formats.add(view.volume.format)
    if exam.unused:
        cells["not_used"] = "; ".join(map(str, exam.unused))
    warnings += [Notice("left_out", f"left out {part}") for part in exam.unused if part.matters][:5]
    if doubt := _format_doubt(formats, settings.get("trained_formats", ())):
        warnings.append(Notice("npy", doubt))
    is_odd = any(warning.code == "unfamiliar" for warning in warnings)
    return Prepared(array, cells, tuple(warnings), uids=uids, needs_reader=is_odd, slices=numbers)


def cut_view(volume: Volume, name: str, settings: Mapping[str, Any]) -> Cut:
    if not is_stack(volume.voxels.shape):
        raise Refusal(f"its shape is {volume.voxels.shape}. {SHAPE_RULE}")
    _, slices, size, _ = shape(settings)
    if field := settings.get("field_mm"):
        return cut_millimetres(volume, plane_of(name) or volume.plane, field, slices, size)
    return cut_share(volume.voxels, settings["field"], slices, size)


def _format_doubt(given: set[str], trained: Collection[str]) -> str:
    if "NPY" in trained and (oriented := sorted(given - {"NPY"})):
        return (
            "the model learnt from NPY files, which state no orientation, and may not read "
            f"{oriented[0]} the same way"
        )
    if trained and "NPY" in given - set(trained):
        return "NPY files state no orientation, and were taken as displayed"
    return ""
