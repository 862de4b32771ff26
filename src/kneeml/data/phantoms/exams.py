"""Seeded phantom exams, in the layout of MRNet and with its numbers of slices.

No view is enough alone: a tear shows in one or two of the three, and motion spoils views whatever
the label.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kneeml.core.target import MRI_TARGETS
from kneeml.data.phantoms.mri_anatomy import GRID, TORN, Tissue, draw_knee
from kneeml.runtime.imaging.pixels import resize
from kneeml.runtime.imaging.volume import DISPLAY, Volume

EXAMS, SIZE = 300, GRID
"""At MRNet's 256 pixels, they would show no more and fill 1.8 GB."""
TEAR_SHARE, SPOILED_SHARE = 0.35, 0.15
# Each plane is another sequence. In the order of `Tissue`.
BRIGHTNESS = {
    "axial": (0, 0.25, 0.35, 0.95, 0.60, 0.15, 0.08),
    "coronal": (0, 0.55, 0.30, 0.85, 0.45, 0.50, 0.08),
    "sagittal": (0, 0.30, 0.25, 1.00, 0.45, 0.20, 0.05),
}


@dataclass(frozen=True)
class Exam:
    views: dict[str, NDArray[np.uint8]]
    labels: dict[str, bool]


def draw_exam(seed: int, number: int, size: int = SIZE) -> Exam:
    random = np.random.default_rng([seed, number])
    acl, meniscus, effusion = map(bool, random.random(3) < (TEAR_SHARE, 0.35, 0.3))
    knee = Volume(draw_knee(acl, meniscus, effusion, random), "phantom", np.eye(3))
    showing = random.choice([1, 2], p=[1 / 3, 2 / 3]) * acl
    shows_tear = set(random.permutation(list(DISPLAY))[:showing].tolist())
    spoiled = {plane for plane in DISPLAY if random.random() < SPOILED_SHARE}
    views = {}
    for plane in DISPLAY:
        tissues = np.resize(BRIGHTNESS[plane], TORN) * random.uniform(0.85, 1.15, TORN)
        torn = np.full(TORN, tissues[Tissue.FLUID]) if plane in shows_tear else tissues
        signal = np.append(tissues, torn).astype(np.float32).take(knee.displayed(plane).voxels)
        views[plane] = _scan(signal, plane in spoiled, size, random)
    labels = {"acl": acl, "meniscus": meniscus, "abnormal": acl or meniscus or effusion}
    return Exam(views, labels)


def write_phantoms(folder: Path, seed: int, count: int = EXAMS, size: int = SIZE) -> None:
    """The last fifth of the exams are `valid`."""
    root = folder / "MRNet-v1.0"
    splits = ["train" if number < 0.8 * count else "valid" for number in range(count)]

    def write(number: int) -> dict[str, bool]:
        exam = draw_exam(seed, number, size)
        for plane, voxels in exam.views.items():
            (root / splits[number] / plane).mkdir(parents=True, exist_ok=True)
            np.save(root / splits[number] / plane / f"{number:04}.npy", voxels)
        return exam.labels

    with ThreadPoolExecutor(4) as pool:
        labels = list(pool.map(write, range(count)))
    for split in set(splits):
        for label in MRI_TARGETS:
            rows = [f"{n:04},{labels[n][label]:d}\n" for n in range(count) if splits[n] == split]
            (root / f"{split}-{label}.csv").write_text("".join(rows))


def _scan(
    signal: NDArray[np.float32], moved: bool, size: int, random: np.random.Generator
) -> NDArray[np.uint8]:
    """Thick slices through the middle of the knee."""
    depth, margin = min(17 + round(random.gamma(3, 4.5)), 61), GRID // 8
    slab = signal[margin:-margin].reshape(-1, GRID * GRID)
    slices = resize(slab, depth, GRID * GRID).reshape(depth, GRID, GRID)
    scanned = degrade(slices, moved, random)
    return np.stack([resize(plane, size, size).astype(np.uint8) for plane in scanned])


def degrade(
    slices: NDArray[np.float32], moved: bool, random: np.random.Generator
) -> NDArray[np.float32]:
    """With a coil's shading and Rician noise, from 0 to 255."""
    if moved:
        # The knee lies elsewhere for each line of k-space, which smears it and leaves ghosts.
        down, across = random.normal(0, random.uniform(2, 5), (2, GRID, 1))
        frequency = np.fft.fftfreq(GRID)
        phase = np.exp(2j * np.pi * (down * frequency[:, None] + across * frequency))
        slices = np.abs(np.fft.ifft2(np.fft.fft2(slices) * phase.astype(np.complex64)))
    ramp = np.linspace(-1, 1, GRID)
    shading = 1 + random.uniform(-0.15, 0.15) * ramp + random.uniform(-0.15, 0.15) * ramp[:, None]
    noise = random.standard_normal((2, *slices.shape), np.float32) * random.uniform(0.03, 0.07)
    scanned = np.sqrt((slices * shading.astype(np.float32) + noise[0]) ** 2 + noise[1] ** 2)
    return np.asarray((scanned * random.uniform(170, 230)).clip(0, 255))
