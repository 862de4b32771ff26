"""From a file's bytes to the crop that the network sees: a right knee, bone bright."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneeml.case import Case, Prepared
from kneeml.errors import Refusal
from kneeml.imaging.picture import read_picture
from kneeml.imaging.pixels import resize, window
from kneeml.xray.inference.orientation import read_orientation

OPTIONS = ("side",)
REQUIREMENTS = ("pillow",)
SIDE_OF = {"l": "L", "left": "L", "r": "R", "right": "R"}
MIN_PIXELS_ACROSS = 32


def inputs(settings: Mapping[str, Any]) -> list[str]:
    return ["image"]


def fields(settings: Mapping[str, Any]) -> dict[str, str]:
    return {"side": "string", "x1": "long", "y1": "long", "x2": "long", "y2": "long"}


def shape(settings: Mapping[str, Any]) -> tuple[int, ...]:
    return settings["size"], settings["size"]


def read_image(case: Case) -> NDArray[np.float32]:
    if "image" not in case.files:
        raise Refusal("no image was given")
    pixels = read_picture(case.files["image"])
    if min(pixels.shape) < MIN_PIXELS_ACROSS:
        raise Refusal(f"the image is under {MIN_PIXELS_ACROSS} pixels across")
    return pixels


def prepare(case: Case, settings: Mapping[str, Any]) -> list[Prepared]:
    given = case.options.get("side")
    if given and given.lower() not in SIDE_OF:
        raise Refusal("the side must be L or R")
    pixels = read_image(case)
    crop = window(resize(pixels, *shape(settings)))
    seen = read_orientation(crop)
    side = SIDE_OF[given.lower()] if given else seen.side

    warnings = []
    if seen.negative:
        crop = 255 - crop
        warnings.append("a photographic negative, which was inverted")
    if side != seen.side and seen.side_is_clear:
        warnings.append("it looks like the other side than was given, or is already mirrored")
    if not given and not seen.side_is_clear:
        warnings.append("the side is hard to read from the image")
    height, width = pixels.shape
    fields: dict[str, str | int] = {"side": side, "x1": 0, "y1": 0, "x2": width, "y2": height}
    return [Prepared(crop[:, ::-1].copy() if side == "L" else crop, fields, tuple(warnings))]
