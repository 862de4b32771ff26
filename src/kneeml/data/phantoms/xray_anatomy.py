"""A drawn frontal knee whose grade is known."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from kneeml.core.target import OARSI_TARGETS
from kneeml.runtime.xray.geometry import JOINT_LINE

Field = NDArray[np.float32]

# By KL grade: the medial joint space and an osteophyte's radius, as shares of the crop.
JOINT_SPACE = (0.050, 0.046, 0.036, 0.020, 0.006)
OSTEOPHYTE = (0.0, 0.015, 0.036, 0.044, 0.052)
# Where OARSI's grades 1, 2 and 3 begin.
NARROWED_BELOW, OSTEOPHYTE_ABOVE = (0.041, 0.028, 0.013), (0.0, 0.026, 0.044)


def draw_knee(x: Field, y: Field, grade: int, build: float, random: np.random.Generator) -> Field:
    """A right knee's density at (x, y), where the crop spans 0 to 1 and the leg goes on beyond.

    `build` scales the bones' width, and is shared by a person's two knees.
    """
    return draw_graded_knee(x, y, grade, build, random)[0]


def draw_graded_knee(
    x: Field, y: Field, grade: int, build: float, random: np.random.Generator
) -> tuple[Field, dict[str, int]]:
    """With the OARSI grades of what was drawn."""
    tilt, (dx, dy) = random.normal(0, 0.025), random.normal(0, 0.01, 2)
    across, down = x - 0.5 - dx, y - JOINT_LINE - dy
    u = (across + tilt * down) / np.float32(build)  # lateral is negative
    v = down - tilt * across
    wide = np.abs(u)

    lateral_space = random.normal(JOINT_SPACE[0], 0.006)
    medial_space = max(random.normal(JOINT_SPACE[grade], 0.006), 0.002)
    space = lateral_space + (medial_space - lateral_space) * expit(u / 0.05)
    plateau = 0.02 - 0.055 * np.exp(-(((wide - 0.035) / 0.035) ** 2))
    condyles = 0.02 - space - 0.08 * np.exp(-((u / 0.1) ** 2)) - 0.06 * (wide / 0.39) ** 8

    femur = _inside(v - condyles) * _inside(wide - 0.17 - 0.22 * expit((v + 0.5) / 0.09))
    tibia = _inside(plateau - v) * _inside(wide - 0.14 - 0.25 * expit((0.3 - v) / 0.08))
    head = _length((u + 0.36) / 0.1, (v - 0.3) / 0.14) - 1
    fibula = np.maximum(_inside(0.1 * head), _inside(np.abs(u + 0.35) - 0.05) * _inside(0.3 - v))
    patella = _inside(0.05 * (_length(u / 0.2, (v + 0.36) / 0.19) - 1))
    bone = np.maximum(femur, tibia)

    oarsi = dict.fromkeys(OARSI_TARGETS, 0)
    for side, width in {"medial": medial_space, "lateral": lateral_space}.items():
        oarsi[f"jsn_{side}"] = sum(width < limit for limit in NARROWED_BELOW)
    # One side or both, as in real knees: this is what makes some exchanged sequences mislabelled.
    for direction in [(-1,), (1,), (-1, 1)][random.integers(3)] if grade else ():
        radius = OSTEOPHYTE[grade] * random.uniform(0.8, 1.2)
        side = "medial" if direction > 0 else "lateral"
        for part, height, reach in (("tibia", 0.04, 0.395), ("femur", -0.09, 0.39)):
            oarsi[f"osteophyte_{part}_{side}"] = sum(radius > limit for limit in OSTEOPHYTE_ABOVE)
            spur = _length((u - direction * reach) / 1.4, v - height) - radius
            bone = np.maximum(bone, 1.2 * _inside(spur))

    sclerosis = tibia * np.exp(-np.abs(v - plateau) / 0.02) * (0.1 + 0.04 * grade)
    flesh = expit((0.58 - wide) / 0.03) * (0.3 - 0.25 * wide**2)
    texture = gaussian_filter(random.normal(0, 0.06, u.shape), 1.2)
    density: Field = flesh + bone * (0.33 + texture) + 0.15 * fibula + 0.06 * patella + sclerosis
    return density.astype(np.float32), oarsi


def expose(density: Field, random: np.random.Generator) -> Field:
    """Density to brightness from 0 to 1, with the exposure and grain of one film."""
    curved = density.clip(0) ** random.uniform(0.7, 1.3)
    grain = random.normal(0, 0.012, density.shape)
    brightness: Field = random.uniform(0.7, 1.1) * curved + random.uniform(0, 0.15) + grain
    return brightness.clip(0, 1).astype(np.float32)


def draw_crop(
    grade: int, side: str, build: float, random: np.random.Generator, size: int = 224
) -> NDArray[np.uint8]:
    y, x = (np.indices((size, size), dtype=np.float32) + 0.5) / size
    knee = draw_knee(1 - x if side == "L" else x, y, grade, build, random)
    return np.rint(255 * expose(knee, random)).astype(np.uint8)


def _inside(distance: Field) -> Field:
    """1 where a signed distance is negative and 0 where it is positive, with a soft edge."""
    # Further from the edge, the curve is within 1e-13 of 0 or 1.
    inside, is_near = (distance < 0).astype(distance.dtype), np.abs(distance) < 0.12
    inside[is_near] = expit(-distance[is_near] / 0.004)
    return inside


def _length(x: Field, y: Field) -> Field:
    """Several times as quick as `np.hypot`."""
    length: Field = np.sqrt(x**2 + y**2)
    return length
