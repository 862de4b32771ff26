"""Joint-space width: its error on phantoms, its noise on real films, and how often it is given.

python benchmarks/joint_space.py PATH/kneeKL224 PATH/films/images
"""

import sys
import timeit
from collections import Counter
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np
from PIL import Image
from scipy.stats import spearmanr

from kneeml.core.joint_space import COMPARTMENTS
from kneeml.errors import Refusal
from kneeml.runtime.case import Case, Prepared
from kneeml.runtime.imaging.radiograph import Radiograph
from kneeml.runtime.xray.prepare import prepare
from tests.joint_spaces import draw_joint

SETTINGS = {"size": 224, "align": True, "screens": True}
TIBIA = 75
"""Millimetres. The real films state no spacing, so each tibia is taken to be this wide."""
BICUBIC = Image.Resampling.BICUBIC
CHANGES = {
    "shifted": (1, lambda film: film.rotate(0, BICUBIC, translate=(7.5, -5.5))),
    "turned by 3°": (1, lambda film: film.rotate(3, BICUBIC)),
    "scaled by 0.8": (0.8, lambda film: film.resize(scaled(film, 0.8), BICUBIC)),
    "scaled by 1.25": (1.25, lambda film: film.resize(scaled(film, 1.25), BICUBIC)),
}


def scaled(film, factor):
    return [round(factor * extent) for extent in film.size]


def case_of(pixels, **options):
    return Case({"image": b""}, options, derived={"film": Radiograph(np.asarray(pixels))})


def widths(pixels, settings=SETTINGS, **options):
    """By side, the joint spaces of the knees that would be graded."""
    try:
        knees = prepare(case_of(pixels, **options), settings)
    except Refusal:
        return {}
    return {k.fields["side"]: k.measure() for k in knees if isinstance(k, Prepared)}


def phantoms(count=60):
    random, errors, of_tibia = np.random.default_rng(1), [], []
    for seed in range(count):
        truth, tibia = random.uniform([0, 2], [7, 8]), random.uniform(66, 88)
        pixel = (0.15, 0.2, 0.3, 0.45)[seed % 4]
        for space in widths(draw_joint(*truth, tibia, (pixel, pixel), seed), side="R").values():
            for name, width in zip(COMPARTMENTS, truth, strict=True):
                errors += [pixel * space.length(name) - width] if name in space.lines else []
            of_tibia += [pixel * space.length("tibia") - tibia] if space.lines else []
    print(
        f"Phantoms: {len(errors)} of {2 * count} widths; mean error {np.abs(errors).mean():.2f} mm,"
        f" worst {np.abs(errors).max():.2f}, bias {np.mean(errors):+.2f};"
        f" of the tibia {np.abs(of_tibia).mean():.2f}"
    )


def films(folder):
    spaces, changes = [], {change: [] for change in CHANGES}
    for path in sorted(folder.iterdir()):
        film = Image.open(path).convert("L")
        spaces += (first := widths(film)).values()
        for change, (factor, alter) in CHANGES.items():
            for side, after in widths(alter(film)).items():
                before = first.get(side)
                for name in COMPARTMENTS:
                    if before and name in before.lines and name in after.lines:
                        moved = after.length(name) / factor - before.length(name)
                        millimetres = TIBIA * moved / before.length("tibia")
                        of_ratio = after.ratio(name) - before.ratio(name)
                        changes[change].append((name == "medial", millimetres, of_ratio))
    given("Films", spaces)
    for change, rows in changes.items():
        moved = np.abs(rows)[:, 1]
        print(
            f"{change}: {len(moved)} widths move by {moved.mean():.3f} mm on average;"
            f" {np.mean(moved < 0.15):.1%} by under 0.15, {np.mean(moved > 0.5):.1%} by over 0.5"
        )
    rows = np.abs(np.concatenate(list(changes.values())))
    for name, chosen in zip(COMPARTMENTS, (rows[:, 0] == 1, rows[:, 0] == 0), strict=True):
        _, millimetres, ratio = np.percentile(rows[chosen], 95, axis=0)
        print(f"95% of {name} changes are within {millimetres:.2f} mm, or a ratio of {ratio:.4f}")


def crops(root):
    knees = [
        (int(path.parent.name), space)
        for path in sorted(root.glob("val/*/*.png"))
        for space in widths(Image.open(path), side=path.stem[-1]).values()
    ]
    given("OAI", [space for _, space in knees])
    for grade in range(5):
        given(f"KL-{grade}", [space for of_knee, space in knees if of_knee == grade])
    both = [(g, min(map(s.ratio, COMPARTMENTS))) for g, s in knees if not s.reason]
    print(f"Spearman's rho of the grade and the lesser ratio: {spearmanr(both).statistic:.2f}")


def given(title, spaces):
    ratios = {name: [s.ratio(name) for s in spaces if name in s.lines] for name in COMPARTMENTS}
    medians = ", ".join(f"{name} {np.median(values):.3f}" for name, values in ratios.items())
    both = sum(not space.reason for space in spaces)
    medians += f"; missing {dict(Counter(s.reason.code for s in spaces if s.reason))}"
    print(f"{title}: {both} of {len(spaces)} knees have both widths; median {medians}")


def speed(folder):
    film = Image.open(min(folder.iterdir())).convert("L")
    for name, pixels in {"1,024 pixels": film, "4,096": film.resize(scaled(film, 4))}.items():
        pixels = np.asarray(pixels)
        each = [lambda p=pixels: prepare(case_of(p), SETTINGS), partial(widths, pixels)]
        rounds = [[timeit.timeit(w, number=1, timer=process_time) for w in each] for _ in range(15)]
        without, with_widths = 1000 * np.median(rounds, axis=0)
        print(
            f"{len(widths(pixels))} knees at {name}: {without:.0f} ms, {with_widths:.0f} measured"
        )


if __name__ == "__main__":
    speed(Path(sys.argv[2]))
    phantoms()
    crops(Path(sys.argv[1]))
    films(Path(sys.argv[2]))
