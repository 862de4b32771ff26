"""Heat maps over what a network saw."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.xray.cropping import whole
from kneeml.runtime.xray.detection import overview
from kneeml.runtime.xray.geometry import Box
from kneeml.runtime.xray.prepare import read_film

HEIGHT, TITLE = 240, 24
Heat = NDArray[np.float32]


def call_with_probability(called: str, probability: float) -> str:
    return f"{called} (probability of {called}: {probability:.2f})"


def without_padding(case: Case, answer: Answer, heat: Heat) -> Heat:
    """No heat beyond the image, where a crop repeats its edge and an exam is filled with zeros."""
    if answer.array is not None and answer.array.ndim > 2:
        in_row, in_column = (answer.array.any(axis, keepdims=True) for axis in (-1, -2))
        return np.asarray(heat * (in_row & in_column))
    if not (geometry := answer.geometry):  # An older package gives none.
        return heat
    down, across = (np.indices(heat.shape) + 0.5) / np.reshape(heat.shape, (2, 1, 1))
    (x, y), (rows, columns) = geometry.to_film(across, down), read_film(case).stored.shape
    return np.asarray(heat * ((x >= 0) & (x <= columns) & (y >= 0) & (y <= rows)))


def over_input(answer: Answer, heat: Heat, views: Sequence[str] = ()) -> Image.Image:
    """A knee as the network saw it; or each view's hottest slice, clean and under the heat."""
    assert answer.array is not None
    if not views:
        return _tinted(answer.array, heat, heat.max())
    sheet = Image.new("RGB", (2 * HEIGHT + 2, len(views) * (TITLE + HEIGHT)), "white")
    for row, (view, voxels, view_heat) in enumerate(zip(views, answer.array, heat, strict=True)):
        shown = view_heat.max(axis=(1, 2)).argmax() if view_heat.any() else len(view_heat) // 2
        top = row * (TITLE + HEIGHT)
        title = f"{view}, resampled slice {shown + 1} of {len(voxels)}"
        if originals := answer.slices.get(view):  # An older package gives none.
            title = f"{view}, slice {originals[shown]} of the original"
        if f"weight_{view}" in answer.outputs:
            title += f", weight {answer.outputs[f'weight_{view}']:.2f}"
        title = title if voxels.any() else f"{view} is missing"
        ImageDraw.Draw(sheet).text((2, top + 4), title, "black", font_size=15)
        # The views share one scale.
        pair = [_tinted(voxels[shown], view_heat[shown] * on, heat.max()) for on in (0, 1)]
        sheet.paste(side_by_side(pair), (0, top + TITLE))
    return sheet


def over_case(case: Case, answer: Answer, heat: Heat, views: Sequence[str] = ()) -> Image.Image:
    """A left knee is turned back, and stands beside the film that it came from."""
    assert answer.array is not None
    heat = without_padding(case, answer, heat)
    if views or not answer.box:
        return over_input(answer, heat, views)
    step = -1 if answer.side == "L" else 1
    knee, film = _tinted(answer.array[:, ::step], heat[:, ::step], heat.max()), read_film(case)
    if (frame := Box(*answer.box)) == whole(film):
        return knee
    grey = overview(film, 2 * HEIGHT)
    placed = Image.new("F", grey.shape[::-1])
    frame = frame.scaled(placed.width / whole(film).width, placed.height / whole(film).height)
    # The knee stands upright, and the film is shown as it is stored.
    patch = Image.fromarray(film.turn.back().apply(in_box(answer, heat)).copy())
    patch = patch.resize((max(round(frame.width), 1), max(round(frame.height), 1)))
    placed.paste(patch, (round(frame.x1), round(frame.y1)))
    return side_by_side([_tinted(grey, np.asarray(placed), heat.max()), knee])


def in_box(answer: Answer, heat: Heat) -> Heat:
    """Heat over a knee's array, redrawn so that it covers the box on the upright film."""
    if geometry := answer.geometry:  # An older package's array is its box.
        corners = np.array(astuple(geometry))
        # An aligned crop is tilted by far less than 45 degrees, so each corner has one of the box.
        of_box = np.where(corners < geometry.to_film(0.5, 0.5), answer.box[:2], answer.box[2:])
        rows, columns = heat.shape
        pixels = [[0, 0], [columns, 0], [0, rows]]
        to_film = np.linalg.solve(np.c_[pixels, [1, 1, 1]], np.c_[of_box, [1, 1, 1]])
        to_array = (to_film @ np.linalg.solve(np.c_[corners, [1, 1, 1]], pixels)).T.ravel().tolist()
        image = Image.fromarray(heat).transform(
            (columns, rows), Image.Transform.AFFINE, to_array, Image.Resampling.BILINEAR
        )
        heat = np.asarray(image)
    return heat[:, ::-1] if answer.side == "L" else heat


def side_by_side(images: Sequence[Image.Image], gap: int = 2) -> Image.Image:
    width, left = sum(image.width + gap for image in images) - gap, 0
    row = Image.new("RGB", (width, max(image.height for image in images)), "white")
    for image in images:
        row.paste(image, (left, 0))
        left += image.width + gap
    return row


def _tinted(grey: NDArray[np.uint8], heat: NDArray[Any], peak: float) -> Image.Image:
    """Red to yellow where there is heat, and the image unchanged where there is none."""
    level = Image.fromarray((255 * heat / (peak or 1)).clip(0, 255).astype(np.uint8))
    colour = ImageOps.colorize(level, "#c00000", "#ffff40", "#ff6000")
    image = Image.composite(
        colour, Image.fromarray(grey).convert("RGB"), level.point(lambda v: 0.6 * v)
    )
    return image.resize((round(HEIGHT * image.width / image.height), HEIGHT))
