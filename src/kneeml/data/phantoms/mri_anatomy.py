"""A drawn knee in three dimensions, as a tissue number for each voxel."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import affine_transform
from scipy.spatial.transform import Rotation
from scipy.special import expit

GRID, WIDTH_MM = 96, 150
TORN = 8
"""Added to the tissue of each voxel that a ligament's tear reaches."""


class Tissue(IntEnum):
    AIR = 0
    FAT = 1
    MUSCLE = 2
    FLUID = 3
    CARTILAGE = 4
    BONE = 5
    FIBRE = 6


# Millimetres to the left, posterior and superior.
X, Y, Z = (
    ((axis + 0.5) * WIDTH_MM / GRID - WIDTH_MM / 2).astype(np.float32)
    for axis in np.indices((GRID,) * 3, sparse=True)
)


def draw_knee(
    acl_tear: bool, meniscus_tear: bool, effusion: bool, random: np.random.Generator
) -> NDArray[np.uint8]:
    """A left or right knee of its own size and pose. Its axes run left, posterior and superior."""
    knee, (top, bottom) = draw_intact(meniscus_tear, effusion, random)
    if acl_tear:
        centre = top + random.uniform(0.3, 0.7) * (bottom - top)
        knee[ball(centre, random.uniform(7, 10, 3)) & (knee != Tissue.BONE)] += TORN
    matrix, middle = draw_pose(random), np.full(3, (GRID - 1) / 2)
    offset = middle - matrix @ middle + random.normal(0, 2, 3)
    return np.asarray(affine_transform(knee, matrix, offset, order=0, mode="nearest"))


def draw_intact(
    meniscus_tear: bool, effusion: bool, random: np.random.Generator
) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """An upright knee with a sound cruciate ligament, and that ligament's two ends."""
    knee = np.zeros((GRID,) * 3, np.uint8)

    def paint(tissue: Tissue, where: NDArray[np.bool]) -> None:
        np.copyto(knee, np.uint8(tissue), where=where)

    girth = random.uniform(56, 66)
    paint(Tissue.FAT, np.hypot(X, Y - 4) < girth)
    paint(Tissue.MUSCLE, np.hypot(X, Y - 10) < girth - random.uniform(9, 16))
    paint(Tissue.FAT, ball((0, -8, 2), (30, 36, 26)))
    paint(Tissue.FLUID, ball((0, -22, 36), (24, 10 + 9 * effusion, 16 + 14 * effusion)))
    for side in (-1, 1):
        paint(Tissue.FLUID, ball((21 * side, 4, 0), (15, 22, random.uniform(4, 7))))
        paint(Tissue.CARTILAGE, ball((22 * side, 5, 23), (15, 29, 23)))
        paint(Tissue.BONE, ball((22 * side, 5, 23), (13, 26, 20)))
        paint(Tissue.FIBRE, (np.hypot(X - 22 * side, Y - 4) - 14) ** 2 < 3.5**2 - (Z + 2) ** 2)
    paint(Tissue.BONE, (Z > 30) & (np.hypot(X, 1.3 * Y) < 18 + 16 * expit((52 - Z) / 8)))
    paint(Tissue.BONE, (Z < -7) & (np.hypot(X, 1.4 * (Y - 3)) < 16 + 24 * expit((Z + 32) / 9)))
    paint(Tissue.BONE, (Z < -24) & (np.hypot(X + 36, Y - 20) < 8))
    paint(Tissue.FIBRE, cord((0, -42, 18), (0, -24, -40), 4))
    paint(Tissue.BONE, ball((0, -40, 32), (19, 9, 19)))
    if meniscus_tear:
        paint(Tissue.FLUID, ball((22 * random.choice([-1, 1]), 18, -2), (6, 7, 4)))
    # Cysts, so that a bright spot near the joint does not give a tear away.
    for _ in range(random.integers(3)):
        centre = random.uniform((-30, -32, -20), (30, 40, 30))
        paint(Tissue.FLUID, ball(centre, [random.uniform(3, 7)] * 3))

    paint(Tissue.FIBRE, cord((7, 2, 20), (3, 24, -10), random.uniform(3.5, 5)))
    top, bottom = random.normal([(-6, 14, 22), (3, -12, -7)], 1.5)
    paint(Tissue.FIBRE, cord(top, bottom, random.uniform(4.2, 5.8)))
    return knee, np.array([top, bottom])


def draw_pose(random: np.random.Generator) -> NDArray[np.float64]:
    """A matrix that turns and scales a knee, and may mirror it."""
    scale = random.normal(1, 0.05) * random.normal(1, 0.02, 3) * (random.choice([-1, 1]), 1, 1)
    return np.asarray(Rotation.from_rotvec(random.normal(0, 0.07, 3)).as_matrix() * scale)


def ball(centre: Any, radii: Sequence[float] | NDArray[Any]) -> NDArray[np.bool]:
    x, y, z = (
        ((a - float(c)) / float(r)) ** 2 for a, c, r in zip((X, Y, Z), centre, radii, strict=True)
    )
    return np.asarray(x + y < 1 - z)


def cord(top: Any, bottom: Any, radius: float) -> NDArray[np.bool]:
    """A band from one point down to another, round in each axial slice."""
    along = (Z - float(top[2])) / float(bottom[2] - top[2])
    x, y = (a - float(top[i]) - along * float(bottom[i] - top[i]) for i, a in enumerate((X, Y)))
    reach = np.where((along >= 0) & (along <= 1), np.float32(radius**2), -1)
    return np.asarray(x**2 + (y / 1.3) ** 2 < reach)
