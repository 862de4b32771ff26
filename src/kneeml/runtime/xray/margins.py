"""Tracing the margins of a knee's bones, in the band of its aligned frame around the joint.

Places are shares of that frame, which shows a right knee. Each margin is a chain of one place per
column, and the trace is the chain's posterior mean. Unlike the best path, that falls between
pixels and does not jump when the image changes a little, and its spread says how sure it is.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..calibration import Floats

SCALE = 448
"""Pixels across the frame, each about 0.22 mm."""
TOP, ROWS = 0.46, 128
DOWN = TOP + (np.arange(ROWS) + 0.5) / SCALE
ACROSS = (np.arange(SCALE) + 0.5) / SCALE
STEP = 4
"""Pixels from one link of a chain to the next."""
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
    across: Floats
    down: Floats
    doubt: Floats
    """The standard deviation of each place."""


def trace_margins(band: Floats) -> dict[str, tuple[Margin, Margin]]:
    """By compartment, the condyle's lower margin and the upper one of the plateau's floor."""
    links = {name: _links(shape) for name, shape in SHAPES.items()}
    profiles = {name: _filter(SCALE, ALONG_BLUR)[links[name]] @ band.T for name in SHAPES}
    rises = {name: profiles[name] @ _filter(ROWS, EDGE_BLUR, 1).T for name in SHAPES}
    # A closed compartment has no strong edge of its own to judge the bone's texture by.
    contrast = max(map(_contrast, rises.values()))
    traces = {}
    for name, shape in SHAPES.items():
        across = ACROSS[links[name]]
        floor = _trace_floor(profiles[name], rises[name], across, shape)
        step = -profiles[name] @ _filter(ROWS, STEP_BLUR, 1).T
        traces[name] = _trace_condyle(-rises[name] / contrast, step / contrast, floor, shape), floor
    # A chain finds a path through noise too, so each must lie on an edge.
    has_edge = {name: -_along(rises[name], traces[name][0]) > CONTACT * contrast for name in SHAPES}
    for name, (condyle, floor) in traces.items():
        if not has_edge[name]:
            is_closed = any(has_edge.values()) and _along(rises[name], floor) > CONTACT * contrast
            traces[name] = _resting_on(floor, condyle, 0 if is_closed else 1), floor
    return traces


def _along(values: Floats, margin: Margin) -> float:
    """Their mean."""
    rows = ((margin.down - TOP) * SCALE).astype(int)
    return float(values[np.arange(len(rows)), rows].mean())


def _resting_on(floor: Margin, condyle: Margin, doubt: float) -> Margin:
    """A clear floor with no space to be seen above it is bone on bone."""
    lowered = condyle.down + (floor.down - condyle.down)[5:-5].min()
    return Margin(floor.across, np.minimum(lowered, floor.down), np.full(len(lowered), doubt))


def _links(shape: Shape) -> NDArray[np.intp]:
    return np.arange(int(shape.across[0] * SCALE), int(shape.across[-1] * SCALE), STEP)


def _trace_floor(profiles: Floats, rise: Floats, across: Floats, shape: Shape) -> Margin:
    """The plateau's rims give edges too, but only its floor has a bright band beneath the edge."""
    ridge = _scaled(-profiles @ _filter(ROWS, RIDGE_BLUR, 2).T)
    bright = profiles @ _filter(ROWS, EDGE_BLUR).T
    bright = _scaled(bright - bright.mean(axis=1, keepdims=True))
    usual, rise = np.interp(across, shape.across, shape.floor), _scaled(rise)
    evidence = 0.7 * rise + 0.8 * np.roll(ridge + bright, -RIDGE_DEPTH, axis=1)
    near, doubt = _follow(evidence + _around(DOWN, usual, 0.02), DOWN, usual)
    # Bands differ in thickness, so the margin itself is the steepest rise near there.
    down, _ = _follow(1.5 * rise + _around(DOWN, near, 1.5 / SCALE), DOWN, near)
    return Margin(across, down, doubt)


def _trace_condyle(fall: Floats, step: Floats, floor: Margin, shape: Shape) -> Margin:
    usual, gap = np.interp(floor.across, shape.across, shape.condyle), floor.down[:, None] - DOWN
    # Above a wide space, the margin is a step down in brightness. A line within the bone is not.
    fall = fall - 1.5 * (gap / 0.04).clip(0, 1) * (1 - step).clip(0)
    # Where bone lies on bone there is no edge to see, and the margin rests on the floor.
    evidence = 2 * np.maximum(fall, CONTACT * np.exp(-0.5 * (gap * SCALE) ** 2))
    evidence -= (SCALE * (gap - gap.clip(0, WIDEST))) ** 2
    down, doubt = _follow(evidence + _around(DOWN, usual, 0.035), DOWN, usual)
    return Margin(floor.across, np.minimum(down, floor.down), doubt)


def trace_tibia_edge(band: Floats, floor: Margin, shape: Shape) -> Margin:
    """The tibia's side, just below the outer end of the floor."""
    is_medial = shape.edge > 0.5
    rim = floor.down[-1 if is_medial else 0]
    down = rim + 0.012 + np.arange(8) * STEP / SCALE
    rows = np.exp(-0.5 * ((DOWN - down[:, None]) * SCALE / ALONG_BLUR) ** 2)
    profiles = rows / rows.sum(axis=1, keepdims=True) @ band
    near = np.abs(ACROSS - shape.edge) < 0.08
    # Soft tissue thins outwards too, but slowly.
    sharp = _filter(SCALE, 2.0, 1)[near] - _filter(SCALE, 10.0, 1)[near]
    evidence = 1.5 * _scaled(profiles @ sharp.T * (-1 if is_medial else 1))
    usual = np.full(len(down), shape.edge)
    evidence += _around(ACROSS[near], usual, 0.03)
    across, doubt = _follow(evidence, ACROSS[near], usual, slack=1.5)
    return Margin(across, down, doubt)


def _follow(
    evidence: Floats, places: Floats, usual: Floats, slack: float = 0.9
) -> tuple[Floats, Floats]:
    """The mean and the spread of each link's place, by the forward-backward algorithm.

    `evidence` is a log likelihood, by link and place. From link to link the chain moves as
    `usual` does, give or take `slack` pixels.
    """
    # With this floor, the product over a chain stays within the range of a double.
    likelihood = np.exp((evidence - evidence.max(axis=1, keepdims=True)).clip(-20))
    moves = np.arange(-8, 9) - SCALE * np.diff(usual)[:, None]
    kernels = np.exp(-0.5 * (moves / slack) ** 2)
    forward, backward = likelihood.copy(), np.ones_like(likelihood)
    for link, kernel in enumerate(kernels):
        forward[link + 1] *= np.convolve(forward[link], kernel, "same")
    for link in reversed(range(len(kernels))):
        later = backward[link + 1] * likelihood[link + 1]
        backward[link] = np.correlate(later, kernels[link], "same")
    posterior = forward * backward
    posterior /= posterior.sum(axis=1, keepdims=True)
    mean = posterior @ places
    return mean, np.sqrt((posterior * (places - mean[:, None]) ** 2).sum(axis=1))


def _around(places: Floats, usual: Floats, spread: float) -> Floats:
    return np.asarray(-0.5 * ((places - usual[:, None]) / spread) ** 2)


def _contrast(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)) + 1e-9)


def _scaled(values: Floats) -> Floats:
    """So that the film's exposure does not count."""
    return values / _contrast(values)


@cache
def _filter(size: int, sigma: float, order: int = 0) -> Floats:
    """The matrix of a Gaussian blur, or of one of its derivatives."""
    if order:
        return np.asarray(np.gradient(_filter(size, sigma, order - 1), axis=0))
    weights = np.exp(-0.5 * ((np.arange(size) - np.arange(size)[:, None]) / sigma) ** 2)
    weights[weights < 1e-12] = 0
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
