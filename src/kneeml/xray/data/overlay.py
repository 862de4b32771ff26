"""A heat map over its knee, and over the film that the knee came from."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from kneeml.case import Case, Prepared
from kneeml.data.heat import HEIGHT, side_by_side, tinted
from kneeml.xray.inference.cropping import whole
from kneeml.xray.inference.detection import overview
from kneeml.xray.inference.geometry import Box
from kneeml.xray.inference.prepare import read_film


def overlay(case: Case | None, prepared: Prepared, heat: NDArray[np.float32]) -> Image.Image:
    """With its case, a left knee is turned back. Without, it is shown as the network saw it."""
    if case is None:
        return tinted(prepared.array, heat, heat.max())
    step = -1 if prepared.fields["side"] == "L" else 1
    heat = heat[:, ::step].copy()
    knee, film = tinted(prepared.array[:, ::step], heat, heat.max()), read_film(case)
    frame = Box(*(float(prepared.fields[edge]) for edge in Box._fields))
    if frame == whole(film):
        return knee
    grey = overview(film, 2 * HEIGHT)
    placed = Image.new("F", grey.shape[::-1])
    frame = frame.scaled(placed.width / whole(film).width, placed.height / whole(film).height)
    # The knee stands upright, and the film is shown as it is stored.
    patch = Image.fromarray(film.turn.back().apply(heat).copy())
    patch = patch.resize((max(round(frame.width), 1), max(round(frame.height), 1)))
    placed.paste(patch, (round(frame.x1), round(frame.y1)))
    return side_by_side([tinted(grey, np.asarray(placed), heat.max()), knee])
