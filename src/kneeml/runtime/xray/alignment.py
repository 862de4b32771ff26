"""Framing a knee by its anatomy: centred on the joint, level, and at one width and aspect.

A small network looks through a frame, and says how to move it. The frame comes to rest where the
anatomy puts it, whatever the detector's box or the image's aspect was.
"""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...core.geometry import Geometry
from ..calibration import Floats
from ..errors import Notice
from ..imaging.pixels import pad_edges, resize, window
from ..imaging.radiograph import Radiograph
from ..sessions import small_session
from .cropping import surroundings
from .geometry import JOINT_LINE, Box

NETWORK = Path(__file__).with_name("alignment.onnx")
VIEW_SHAPE, VIEW_SCALE, VIEW_JOINT = (64, 96), 90, 36
"""What the network sees: rows and columns, pixels across a crop, and the joint line's row."""
SOURCE_SCALE = 112
"""Pixels across a crop, in the image that the views are taken from."""
STEPS = 4
LIMITS = np.array([0.15, 0.2, 0.35, 0.35, 0.7])
"""Of a pose: its offset across and down in crops, its angle, and its log width and aspect."""
NEEDED = [(across, JOINT_LINE + down) for across in (0.13, 0.87) for down in (-0.09, 0.08)]
"""The corners of the part that a grade needs, as shares of the crop."""
JOINT_CUT_OFF = Notice("cut_off", "the image ends within the joint, so its margins may be missing")


def align(
    film: Radiograph, frame: Box, size: int, is_left: bool, is_negative: bool
) -> tuple[Geometry, Callable[[], NDArray[np.uint8]]]:
    """Where the crop lies in the upright film, and what draws it: a right knee, bone bright."""
    grey, part = surroundings(film, frame, size)
    grey = -grey if is_negative else grey
    # From offsets from the joint of a right knee, in crops.
    to_film = affine(
        (-1 if is_left else 1) * frame.width,
        frame.height,
        frame.centre[0],
        frame.y1 + JOINT_LINE * frame.height,
    )

    def at(scale: int) -> tuple[NDArray[np.float32], Floats]:
        """The part with at most so many pixels across the frame, and the matrix to those."""
        finest = np.round([scale * part.height / frame.height, scale * part.width / frame.width])
        rows, columns = np.minimum(finest, grey.shape).astype(int).tolist()
        to_part = affine(columns / part.width, rows / part.height) @ affine(
            1, 1, -part.x1, -part.y1
        )
        return resize(grey, rows, columns), to_part @ to_film

    from_crop = _find_pose(*at(SOURCE_SCALE)) @ affine(1, 1, -0.5, -JOINT_LINE)

    def draw() -> NDArray[np.uint8]:
        pixels, to_pixels = at(size)
        to_source = to_pixels @ from_crop @ affine(1 / size, 1 / size)
        return window(warp(pixels, to_source, (size, size), Image.Resampling.BICUBIC))

    corners = (to_film @ from_crop @ [[0, 1, 0], [0, 0, 1], [1, 1, 1]])[:2].T.tolist()
    return Geometry(*map(tuple, corners)), draw


def edge_warnings(film: Radiograph, geometry: Geometry) -> list[Notice]:
    """A grade needs the joint space and the bones' margins, where osteophytes grow."""
    points = np.array([geometry.to_film(*point) for point in NEEDED])
    return [] if ((points >= 0) & (points <= film.stored.shape[::-1])).all() else [JOINT_CUT_OFF]


def _find_pose(pixels: NDArray[np.float32], to_pixels: Floats) -> Floats:
    """The matrix from offsets in the knee's own frame to those in the first one."""
    pixels, pose = window(pixels).astype(np.float32), np.zeros(5)
    from_view = affine(1 / VIEW_SCALE, 1 / VIEW_SCALE) @ affine(
        1, 1, -VIEW_SHAPE[1] / 2, -VIEW_JOINT
    )
    for _ in range(STEPS):
        posed = _posed(pose)
        view = warp(pixels, to_pixels @ posed @ from_view, VIEW_SHAPE)
        step = small_session(NETWORK).run(None, {"images": view[None]})[0][0]
        centre = posed @ [step[0], step[1], 1]
        pose = np.concatenate([centre[:2], pose[2:] + step[2:]]).clip(-LIMITS, LIMITS)
    return _posed(pose)


def _posed(pose: Floats) -> Floats:
    """A knee is tilted first, and its image is resized afterwards."""
    x, y, angle, width, aspect = pose
    cos, sin = np.cos(angle), np.sin(angle)
    tilt = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return np.asarray(affine(np.exp(width), np.exp(width + aspect), x, y) @ tilt)


def affine(across: float, down: float, x: float = 0, y: float = 0) -> Floats:
    """It scales, and then moves."""
    return np.array([[across, 0, x], [0, down, y], [0, 0, 1]], float)


def warp(
    pixels: NDArray[np.float32],
    to_pixels: Floats,
    shape: tuple[int, int],
    resample: Image.Resampling = Image.Resampling.BILINEAR,
) -> NDArray[np.float32]:
    """Beyond the pixels, their edge is repeated."""
    rows, columns = shape
    xs, ys, _ = (to_pixels @ [[0, columns, 0, columns], [0, 0, rows, rows], [1, 1, 1, 1]]).tolist()
    beyond = -min(ys), max(ys) - pixels.shape[0], -min(xs), max(xs) - pixels.shape[1]
    top, bottom, left, right = (math.ceil(max(extent, 0)) + 1 for extent in beyond)
    image = Image.fromarray(pad_edges(pixels, top, bottom, left, right))
    coefficients = (affine(1, 1, left, top) @ to_pixels)[:2].ravel().tolist()
    return np.asarray(
        image.transform((columns, rows), Image.Transform.AFFINE, coefficients, resample)
    )
