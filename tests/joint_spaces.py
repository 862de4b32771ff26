"""A drawn frontal knee whose joint-space widths are known, in millimetres."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from kneeml.data.phantoms.xray_anatomy import Field, expose

FILM = 170
"""Millimetres across and down."""
NARROWEST = 0.67
"""Where each space is least, from the tibia's middle (0) to its edge (1)."""


def draw_joint(
    medial: float, lateral: float, tibia: float, pixel: tuple[float, float], seed: int
) -> Field:
    """A right knee, from 0 to 1. `tibia` is its width, and `pixel` a pixel's height and width.

    As in a real knee, the plateau's floor is a dish with a bright band beneath it, and a fainter
    rim may be projected into the space above. The tilt, blur, exposure and grain vary by seed.
    """
    random, half = np.random.default_rng(seed), tibia / 2
    y, x = np.meshgrid(
        *(np.arange(size / 2, FILM, size, dtype=np.float32) - FILM / 2 for size in pixel),
        indexing="ij",
    )
    tilt, (dx, dy), blur = random.normal(0, 0.04), random.normal(0, 3, 2), random.uniform(0.1, 0.2)
    cos, sin = float(np.cos(tilt)), float(np.sin(tilt))
    u, v = (x - dx) * cos + (y - dy) * sin, (y - dy) * cos - (x - dx) * sin  # lateral is negative
    wide = np.abs(u) / half

    def inside(millimetres: Field) -> Field:
        return np.asarray(expit(-millimetres / blur))

    off = wide - NARROWEST
    floor = -random.uniform(3, 9) * off.clip(-0.5, 0.5) ** 2 - 7 * expit((0.24 - wide) / 0.035)
    space = lateral + (medial - lateral) * expit(u / 2)
    condyles = floor - space - 14 * off.clip(-0.5) ** 2 - 5 * wide**14
    rim = np.minimum(floor, -random.uniform(0, 0.4) * space * np.exp(-((off / 0.3) ** 2)))

    femur = inside(v - condyles) * inside(half * (wide - 0.45 - 0.55 * expit((v + 50) / 8)))
    shaft = inside(half * (wide - 1 + 0.62 * (1 - np.exp(-(((v - 7).clip(0) / 26) ** 2)))))
    plateau = inside(floor - v) * (1 + 0.7 * np.exp(-(((v - floor) / random.uniform(1.5, 3)) ** 2)))
    bone = femur + shaft * (0.75 * plateau + 0.25 * inside(rim - v))
    head = 10 * (np.hypot((u + 0.92 * half) / 10, (v - 30) / 14) - 1)
    fibula = np.maximum(inside(head), inside(np.abs(u + 0.9 * half) - 5) * inside(30 - v))
    patella = inside(5 * (np.hypot(u / 20, (v + 38) / 19) - 1))
    flesh = expit((1.5 - wide) / 0.08) * (0.3 - 0.04 * wide**2)
    texture = gaussian_filter(random.normal(0, 1, u.shape), np.divide(0.4, pixel))
    bone *= 0.3 + 0.015 * texture / texture.std()
    return expose(flesh + bone + 0.15 * fibula + 0.06 * patella, random)
