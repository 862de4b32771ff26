"""Whether a crop shows a frontal knee at all, and whether there is metal in it.

Neither network learnt from a real implant or another real joint. 13 real radiographs that show no
frontal knee guided the design, so they do not measure how often an unseen one slips through.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..imaging.pixels import resize
from ..sessions import small_session

SIZE = 96
NETWORK = Path(__file__).with_name("screening.onnx")
LIKENESS = Path(__file__).with_name("likeness.onnx")
PLAIN_METAL = 2
"""The margin from which metal is beyond doubt. Dense bone of another joint can pass 0."""
TYPICAL = 0.75
"""A stricter limit than 1, for a crop that no detector has vouched for."""
LENIENCE = 0.02
"""How much further from real knees a crop may lie, for each unit of log-odds that it is one."""


@dataclass(frozen=True)
class Screening:
    is_knee: bool
    """An upright frontal knee, replaced or not. If it is none, the other two are false."""
    is_replaced: bool
    """A total or partial prosthesis."""
    has_metal: bool
    """A prosthesis, or other metal such as screws, plates and staples."""


PLAIN_KNEE = Screening(is_knee=True, is_replaced=False, has_metal=False)


def screen(crop: NDArray[np.uint8], limit: float = 1) -> Screening:
    """`crop` is square and windowed, with bone bright. It may be of either side."""
    small = resize(crop, SIZE, SIZE)
    odds = margins(small)
    other, replaced, metal = (odds > 0).tolist()
    # Implants make a knee unlike the others too, and have their own reason or warning.
    has_implant = replaced or odds[2] > PLAIN_METAL
    if other or (not has_implant and distance(small) + LENIENCE * odds[0] > limit):
        return Screening(is_knee=False, is_replaced=False, has_metal=False)
    return Screening(is_knee=True, is_replaced=replaced, has_metal=replaced or metal)


def margins(crop: NDArray[Any]) -> NDArray[np.float32]:
    """By how much the log-odds of no knee, a prosthesis and metal exceed their limits.

    The limits are part of the network.
    """
    return _with_mirror(NETWORK, crop)


def distance(crop: NDArray[Any]) -> float:
    """How unlike real knees it is, with 1 as the limit.

    The other network knows other joints only from drawings. This one needs no example of them.
    """
    return float(_with_mirror(LIKENESS, crop))


def _with_mirror(network: Path, crop: NDArray[Any]) -> NDArray[np.float32]:
    """A crop and its mirror get one account."""
    small = resize(crop, SIZE, SIZE)
    views = np.stack([small, small[:, ::-1]])
    return np.asarray(small_session(network).run(None, {"images": views})[0].mean(axis=0))
