"""The least width of each compartment's joint space, on the film's own pixels."""

import numpy as np
from PIL import Image

from ...core.geometry import Geometry, Point
from ...core.joint_space import JointSpace
from ..calibration import Floats
from ..errors import Notice
from ..imaging.pixels import resize
from ..imaging.radiograph import Radiograph
from .alignment import affine, warp
from .cropping import grey_part
from .geometry import Box
from .margins import ROWS, SCALE, TOP, Margin, trace_margins

WEIGHT_BEARING = np.linspace(0.08, 0.25, 97)
"""From the tibia's edge inwards, as shares of its width. Osteophytes and spines lie outside."""
MAX_DOUBT, MAX_EDGE_DOUBT = 0.008, 0.03
"""Of a margin and of the tibia's edge, as shares of the frame."""
CUT_OFF = Notice("jsw_cut_off", "the image ends within the joint")
NO_TIBIA = Notice("jsw_tibia", "the tibia's edges could not be traced")
UNCLEAR = "the margins of the {} joint space could not be traced"


def measure(stored: Radiograph, frame: Geometry, is_negative: bool) -> JointSpace:
    """`frame` is the knee's aligned frame, in the film as it is stored."""
    origin, to_film = np.array(frame.top_left), np.eye(3)
    to_film[:2] = np.c_[frame.top_right - origin, frame.bottom_left - origin, origin]
    pixel = stored.spacing or (stored.aspect, 1.0)

    def in_film(across: Floats, down: Floats) -> Floats:
        return np.asarray((to_film @ [across, down, np.ones_like(down)])[:2].T)

    def is_inside(points: Floats) -> bool:
        return bool(((points >= 0) & (points <= stored.stored.shape[::-1])).all())

    def without(reason: Notice) -> JointSpace:
        return JointSpace(pixel=pixel, spacing=stored.spacing_kind, reason=reason)

    if not is_inside(in_film(np.array([0.13, 0.87] * 2), np.repeat([0.54, 0.66], 2))):
        return without(CUT_OFF)
    traces = trace_margins(_band(stored, to_film) * (-1 if is_negative else 1))
    edges = Margin(*np.stack([trace.edge for trace in traces.values()], axis=1))
    if edges.doubt.mean(axis=1).max() > MAX_EDGE_DOUBT:
        return without(NO_TIBIA)
    across = edges.across.mean(axis=1)
    tibia = in_film(across, edges.down.mean(axis=1))
    if not is_inside(tibia):
        return without(CUT_OFF)

    lines, margins, unclear = {"tibia": _points(tibia)}, [], []
    for name, outer, other in zip(traces, across, across[::-1], strict=True):
        part = outer + (other - outer) * WEIGHT_BEARING
        condyle, floor = (_within(margin, part) for margin in traces[name][:2])
        above, below = in_film(*condyle[:2]), in_film(*floor[:2])
        # The frame's aspect is normalised, so distances are taken in the film's.
        x, y = (np.subtract.outer(above[:, n], below[:, n]) * pixel[1 - n] for n in (0, 1))
        on_femur, on_tibia = divmod(int(np.argmin(x**2 + y**2)), len(below))
        if max(condyle.doubt[on_femur], floor.doubt[on_tibia]) > MAX_DOUBT:
            unclear.append(name)
            continue
        lines[name] = _points(np.array([above[on_femur], below[on_tibia]]))
        margins += [_points(above[::8]), _points(below[::8])]
    reason = Notice("jsw_margins", UNCLEAR.format(" and the ".join(unclear))) if unclear else ""
    return JointSpace(lines, tuple(margins), pixel, stored.spacing_kind, reason)


def _band(film: Radiograph, to_film: Floats) -> Floats:
    """Half of its columns are sampled, since the margins run across it."""
    from_band, half = to_film @ affine(2 / SCALE, 1 / SCALE, 0, TOP), SCALE // 2
    corners = (from_band @ [[0, half, 0, half], [0, 0, ROWS, ROWS], [1, 1, 1, 1]])[:2]
    # The film's pixels in one of the band's. More than one must be averaged, or grain aliases.
    coarseness = np.hypot(*from_band[:2, :2].T).clip(1)
    around = Box(*(corners.min(axis=1) - 3 * coarseness), *(corners.max(axis=1) + 3 * coarseness))
    grey, part = grey_part(film, around, int(coarseness.min()))
    columns, rows = np.minimum([part.width, part.height] / coarseness, grey.shape[::-1]).astype(int)
    to_part = affine(columns / part.width, rows / part.height) @ affine(1, 1, -part.x1, -part.y1)
    grey = resize(grey, rows, columns)
    band = warp(grey, to_part @ from_band, (ROWS, half), Image.Resampling.BICUBIC)
    return band.astype(float)


def _within(margin: Margin, across: Floats) -> Margin:
    across = across.clip(margin.across[0], margin.across[-1])
    return Margin(across, *(np.interp(across, margin.across, values) for values in margin[1:]))


def _points(points: Floats) -> tuple[Point, ...]:
    return tuple((x, y) for x, y in points.round(3).tolist())
