"""Seeded phantoms in the layout of the OAI crops."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from kneeml.data.phantoms.xray_anatomy import draw_crop
from kneeml.runtime.sessions import cores

PEOPLE = 400
GRADE_SHARES = (0.42, 0.06, 0.42, 0.06, 0.04)
SPLIT_CYCLE = ("train", "train", "train", "val", "test")
NEGATIVE_SHARE = 0.02


def write_phantoms(folder: Path, seed: int, count: int = PEOPLE) -> None:
    """Two knees for each of `count` people. Half of them have one grade in both."""

    def write(person: int) -> None:
        random = np.random.default_rng([seed, person])
        build = random.normal(1, 0.04)
        grades = random.choice(len(GRADE_SHARES), 2, p=GRADE_SHARES)
        if random.random() < 0.5:
            grades[1] = grades[0]
        for side, grade in zip("RL", grades, strict=True):
            crop = draw_crop(grade, side, build, random)
            if random.random() < NEGATIVE_SHARE:
                crop = 255 - crop
            split = SPLIT_CYCLE[person % len(SPLIT_CYCLE)]
            path = folder / "kneeKL224" / split / str(grade) / f"{1_000_000 + person}{side}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(crop).save(path, compress_level=1)

    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(write, range(count)))
