"""Tracing the margins of a knee's bones, in the band of its aligned frame around the joint.

Places are shares of that frame, which shows a right knee. Each margin is a chain of one place per
column, and the trace is the chain's posterior mean. Unlike the best path, that falls between
pixels and does not jump when the image changes a little, and its spread says how sure it is.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..calibration import Floats

SCALE = 448
"""Pixels across the frame, each about 0.22 mm."""
TOP, ROWS = 0.46, 128
DOWN = TOP + (np.arange(ROWS) + 0.5) / SCALE
ACROSS = (np.arange(SCALE) + 0.5) / SCALE
STEP = 4
"""Pixels from one link of a chain to the next."""
REACH = 8
"""The most pixels by which it moves in that step."""
EDGE_BLUR, RIDGE_BLUR, STEP_BLUR, ALONG_BLUR = 1.3, 3.0, 5.0, 2.5
"""In pixels: across an edge, the plateau's bright floor and a broad step, and along each."""
RIDGE_DEPTH = 3
"""Pixels from the floor's upper margin to its middle."""
WIDEST = 0.11
"""No joint space is wider."""
CONTACT = 0.9
"""An edge that is weaker than this, in units of the knee's contrast, is taken for texture."""


class Shape(NamedTuple):
    """A compartment of the median OAI knee: its margins at a few places, and the tibia's edge."""

    across: tuple[float, ...]
    condyle: tuple[float, ...]
    floor: tuple[float, ...]
    edge: float


SHAPES = {
    "medial": Shape(
        (0.64, 0.70, 0.76, 0.82, 0.87),
        (0.536, 0.567, 0.579, 0.578, 0.570),
        (0.604, 0.622, 0.623, 0.618, 0.612),
        0.902,
    ),
    "lateral": Shape(
        (0.12, 0.18, 0.24, 0.30, 0.35),
        (0.558, 0.567, 0.564, 0.548, 0.526),
        (0.623, 0.623, 0.625, 0.618, 0.602),
        0.080,
    ),
}


class Margin(NamedTuple):
    """Of one compartment, or of each along a first axis."""

    across: Floats
    down: Floats
    doubt: Floats
    """The standard deviation of each place."""


class Trace(NamedTuple):
    condyle: Margin
    """Its lower margin."""
    floor: Margin
    """The upper margin of the plateau's floor."""
    edge: Margin
    """The tibia's side, just below the outer end of the floor."""


# Both compartments are traced at once, along a first axis, since small arrays cost by the call.
_SHAPES = list(SHAPES.values())
_LINKS = np.array(
    [range(int(s.across[0] * SCALE), int(s.across[-1] * SCALE), STEP) for s in _SHAPES]
)
_USUAL_CONDYLE, _USUAL_FLOOR = np.stack(
    [
        [np.interp(ACROSS[links], shape.across, usual) for usual in (shape.condyle, shape.floor)]
        for links, shape in zip(_LINKS, _SHAPES, strict=True)
    ],
    axis=1,
)
_USUAL_EDGE = np.array([[shape.edge] * 8 for shape in _SHAPES])
_NEAR_EDGE = np.array([np.flatnonzero(np.abs(ACROSS - shape.edge) < 0.08) for shape in _SHAPES])


def trace_margins(band: Floats) -> dict[str, Trace]:
    """By compartment. `band` has a column for every two pixels across."""
    # No product here may be larger. OpenBLAS would wake threads, which then spin for 20 ms or more.
    halves = np.stack(np.split(band, 2, axis=1)[::-1])
    profiles = _column_filters()[0] @ halves.mT
    rise = profiles @ _filter(ROWS, EDGE_BLUR, 1).T
    # A closed compartment has no strong edge of its own to judge the bone's texture by.
    contrast = _contrast(rise).max()
    floor = _trace_floor(profiles, rise)
    step = profiles @ _filter(ROWS, STEP_BLUR, 1).T
    condyle = _trace_condyle(rise / -contrast, step / -contrast, floor)
    edge = _trace_tibia_edge(halves, floor)
    # A chain finds a path through noise too, so each must lie on an edge.
    has_edge = -_along(rise, condyle) > CONTACT * contrast
    traces = {}
    for n, name in enumerate(SHAPES):
        trace = Trace(*(Margin(*(part[n] for part in each)) for each in (condyle, floor, edge)))
        if not has_edge[n]:
            is_closed = has_edge.any() and _along(rise, floor)[n] > CONTACT * contrast
            resting = _resting_on(trace.floor, trace.condyle, 0 if is_closed else 1)
            trace = trace._replace(condyle=resting)
        traces[name] = trace
    return traces


def _along(values: Floats, margin: Margin) -> Floats:
    """Their mean."""
    rows = ((margin.down - TOP) * SCALE).astype(int)
    return np.asarray(np.take_along_axis(values, rows[..., None], -1).mean(axis=(1, 2)))


def _resting_on(floor: Margin, condyle: Margin, doubt: float) -> Margin:
    """A clear floor with no space to be seen above it is bone on bone."""
    lowered = condyle.down + (floor.down - condyle.down)[5:-5].min()
    return Margin(floor.across, np.minimum(lowered, floor.down), np.full(len(lowered), doubt))


def _trace_floor(profiles: Floats, rise: Floats) -> Margin:
    """The plateau's rims give edges too, but only its floor has a bright band beneath the edge."""
    ridge = _scaled(-profiles @ _filter(ROWS, RIDGE_BLUR, 2).T)
    bright = profiles @ _filter(ROWS, EDGE_BLUR).T
    bright, rise = _scaled(bright - bright.mean(axis=-1, keepdims=True)), _scaled(rise)
    evidence = 0.7 * rise + 0.8 * np.roll(ridge + bright, -RIDGE_DEPTH, axis=-1)
    near, doubt = _follow(evidence + _around(DOWN, _USUAL_FLOOR, 0.02), DOWN, _USUAL_FLOOR)
    # Bands differ in thickness, so the margin itself is the steepest rise near there.
    down, _ = _follow(1.5 * rise + _around(DOWN, near, 1.5 / SCALE), DOWN, near)
    return Margin(ACROSS[_LINKS], down, doubt)


def _trace_condyle(fall: Floats, step: Floats, floor: Margin) -> Margin:
    gap = floor.down[..., None] - DOWN
    # Above a wide space, the margin is a step down in brightness. A line within the bone is not.
    fall = fall - 1.5 * (gap / 0.04).clip(0, 1) * (1 - step).clip(0)
    # Where bone lies on bone there is no edge to see, and the margin rests on the floor.
    evidence = 2 * np.maximum(fall, CONTACT * _bell(gap * SCALE))
    evidence -= (SCALE * (gap - gap.clip(0, WIDEST))) ** 2
    down, doubt = _follow(evidence + _around(DOWN, _USUAL_CONDYLE, 0.035), DOWN, _USUAL_CONDYLE)
    return Margin(floor.across, np.minimum(down, floor.down), doubt)


def _trace_tibia_edge(halves: Floats, floor: Margin) -> Margin:
    rims = floor.down[[0, 1], [-1, 0]]
    down = rims[:, None] + 0.012 + np.arange(_USUAL_EDGE.shape[1]) * STEP / SCALE
    rows = _bell((DOWN - down[..., None]) * SCALE / ALONG_BLUR)
    profiles = rows / rows.sum(axis=-1, keepdims=True) @ halves
    places = ACROSS[_NEAR_EDGE][:, None]
    evidence = 1.5 * _scaled(profiles @ _column_filters()[1].mT)
    evidence += _around(places, _USUAL_EDGE, 0.03)
    across, doubt = _follow(evidence, places, _USUAL_EDGE, slack=1.5)
    return Margin(across, down, doubt)


def _follow(
    evidence: Floats, places: Floats, usual: Floats, slack: float = 0.9
) -> tuple[Floats, Floats]:
    """The mean and the spread of each link's place, by the forward-backward algorithm.

    `evidence` is a log likelihood, by chain, link and place. From link to link a chain moves as
    `usual` does, give or take `slack` pixels.
    """
    # With this floor, the product over a chain stays within the range of a double.
    likelihood = np.exp(np.maximum(evidence - evidence.max(axis=-1, keepdims=True), -20))
    kernels = _bell((np.arange(-REACH, REACH + 1) - SCALE * np.diff(usual)[..., None]) / slack)
    # The backward pass is a forward one along the reversed chain, so both go in one loop.
    both = np.concatenate([likelihood, likelihood[:, ::-1]]).swapaxes(0, 1)[:, :, None]
    kernels = np.concatenate([kernels[..., ::-1], kernels[:, ::-1]]).swapaxes(0, 1)[:, :, None]
    padded = np.zeros((*both.shape[:-1], both.shape[-1] + 2 * REACH))
    messages = padded[..., REACH:-REACH]
    reachable = sliding_window_view(padded[:, :, 0], both.shape[-1], axis=-1)
    messages[0] = both[0]
    for kernel, before, here, message in zip(
        kernels, reachable, both[1:], messages[1:], strict=False
    ):
        np.multiply(kernel @ before.copy(), here, out=message)
    forward, backward = messages[:, :, 0].swapaxes(0, 1).reshape(2, *evidence.shape)
    posterior = forward / likelihood * backward[:, ::-1]
    posterior /= posterior.sum(axis=-1, keepdims=True)
    mean = np.vecdot(posterior, places)
    return mean, np.sqrt(np.vecdot(posterior, (places - mean[..., None]) ** 2))


def _bell(offsets: Floats) -> Floats:
    """Its tails are cut, since numbers that underflow are slow."""
    return np.asarray(np.exp(-0.5 * np.minimum(offsets**2, 200)))


def _around(places: Floats, usual: Floats, spread: float) -> Floats:
    return np.asarray((places - usual[..., None]) ** 2 * (-0.5 / spread**2))


def _contrast(values: Floats) -> Floats:
    return np.asarray(np.sqrt(np.mean(values**2, axis=(1, 2), keepdims=True)) + 1e-9)


def _scaled(values: Floats) -> Floats:
    """So that the film's exposure does not count."""
    return values / _contrast(values)


@cache
def _column_filters() -> tuple[Floats, Floats]:
    """On each compartment's half of the band: the blur at its links, and the fall outwards."""
    # Soft tissue thins outwards too, but slowly.
    sharp = (_filter(SCALE, 2.0, 1) - _filter(SCALE, 10.0, 1))[_NEAR_EDGE] * [[[-1]], [[1]]]

    def on_halves(weights: Floats) -> Floats:
        by_column = weights[..., ::2] + weights[..., 1::2]
        return np.stack([by_column[0, :, SCALE // 4 :], by_column[1, :, : SCALE // 4]])

    return on_halves(_filter(SCALE, ALONG_BLUR)[_LINKS]), on_halves(sharp)


@cache
def _filter(size: int, sigma: float, order: int = 0) -> Floats:
    """The matrix of a Gaussian blur, or of one of its derivatives."""
    if order:
        return np.asarray(np.gradient(_filter(size, sigma, order - 1), axis=0))
    weights = _bell((np.arange(size) - np.arange(size)[:, None]) / sigma)
    weights[weights < 1e-12] = 0
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
