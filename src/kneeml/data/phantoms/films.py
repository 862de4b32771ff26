"""Drawn whole films: two knees, or another body part."""

from collections.abc import Mapping

import numpy as np

from kneeml.data.phantoms.xray_anatomy import Field, draw_graded_knee, expose
from kneeml.runtime.xray.geometry import Box

ROWS, COLUMNS = 400, 520


def draw_film(
    grades: Mapping[str, int], random: np.random.Generator
) -> tuple[Field, dict[str, Box]]:
    """Brightness from 0 to 1, and each side's frame. The right knee is on the image's left."""
    return draw_graded_film(grades, random)[:2]


def draw_graded_film(
    grades: Mapping[str, int], random: np.random.Generator
) -> tuple[Field, dict[str, Box], dict[str, dict[str, int]]]:
    """With each side's OARSI grades."""
    y, x = np.indices((ROWS, COLUMNS), dtype=np.float32) + 0.5
    build, size = random.normal(1, 0.04), random.uniform(0.32, 0.4) * COLUMNS
    density, frames, oarsi = np.zeros_like(x), {}, {}
    for side, grade in grades.items():
        across = random.normal(0.26 if side == "R" else 0.74, 0.012) * COLUMNS
        frame = frames[side] = Box.around(across, random.normal(0.5, 0.04) * ROWS, size, size)
        inwards = (x - frame.x1 if side == "R" else frame.x2 - x) / size
        knee, oarsi[side] = draw_graded_knee(inwards, (y - frame.y1) / size, grade, build, random)
        density += knee
    return expose(density, random), frames, oarsi


def draw_hand(random: np.random.Generator) -> Field:
    """Five rays of bones that fan out from a wrist."""
    y, x = np.indices((ROWS, COLUMNS), dtype=np.float32) / ROWS
    x, y = x - random.uniform(0.5, 0.8), random.uniform(0.9, 1.1) - y
    density = np.zeros_like(x)
    for angle in np.linspace(-0.6, 0.5, 5) + random.normal(0, 0.05, 5):
        along, across = x * np.sin(angle) + y * np.cos(angle), x * np.cos(angle) - y * np.sin(angle)
        phase = along / random.uniform(0.17, 0.24) % 1
        finger = along < random.uniform(0.7, 0.9)
        bone = (np.abs(across) < 0.015 + 0.06 * (phase - 0.5) ** 2) & (phase > 0.06)
        density = np.maximum(density, finger * (0.25 * (np.abs(across) < 0.05) + 0.4 * bone))
    return expose(density, random)
