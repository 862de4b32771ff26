"""Framing, refusals, speed and memory on films.

python benchmarks/films.py PATH/kneeKL224 PACKAGE_OF_A_MODEL_TRAINED_ON_THEM
"""

import io
import sys
import timeit
from pathlib import Path

import numpy as np
import psutil
import pydicom
from PIL import Image

from kneeml.errors import Refusal
from kneeml.evaluation.intervals import Jackknife
from kneeml.evaluation.metrics import auc, auc_statistic
from kneeml.runtime.bundle import BUNDLE
from kneeml.runtime.case import Case
from kneeml.runtime.sessions import open_session
from kneeml.runtime.settings import NETWORK_FILE
from kneeml.runtime.xray.detection import SHIPPED
from kneeml.runtime.xray.prepare import prepare

SETTINGS, ROWS, COLUMNS = {"size": 224}, 3000, 4000


def as_film(crops, random):
    """Crops of 95 to 125 mm, side by side on a shaded, grainy 12-bit film of 0.1 mm pixels."""
    film = np.linspace(*random.uniform(0, 600, 2), ROWS).astype(np.uint16)[:, None]
    film = film + np.tile(random.integers(60, size=(100, 100), dtype=np.uint16), (30, 40))
    for side, path in crops.items():
        size, top = random.integers(950, 1250), random.integers(600, 1200)
        left = random.integers(300, 700) + 2000 * (side == "L")
        knee = Image.open(path).convert("F").resize((size, size), Image.Resampling.BICUBIC)
        film[top : top + size, left : left + size] = np.clip(knee, 0, 255) * 16
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.Modality = pydicom.uid.ComputedRadiographyImageStorage, "CR"
    dataset.ImagerPixelSpacing = [0.1, 0.1]
    dataset.set_pixel_data(film, "MONOCHROME2", 12)
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def crop_of(data, side):
    try:
        return prepare(Case({"image": data}, {"side": side}), SETTINGS)[0]
    except Refusal:
        return None


def framing(root, network, random):
    def score(knee):
        return np.diff(network.run(None, {"images": knee.array[None]})[0][0])[0]

    paths, rows, memory = sorted(root.glob("val/[02]/*.png")), [], []
    for path in paths:
        side, other = path.stem[-1], "R" if path.stem[-1] == "L" else "L"
        partner = next(root.glob(f"val/*/{path.stem[:-1]}{other}.png"), None)
        film = as_film({side: path} | ({other: partner} if partner else {}), random)
        knees = crop_of(film, side), crop_of(path.read_bytes(), side)
        if all(knees):
            rows.append((path.parent.name == "2", *map(score, knees), path.stem[:-1]))
        memory.append(psutil.Process().memory_info().rss >> 20)
    truth, from_films, from_crops, people = zip(*rows, strict=True)
    areas = [auc(truth, s, np.ones((1, len(rows))))[0].round(4) for s in (from_films, from_crops)]
    a, b = (auc_statistic(truth, s, Jackknife(people)) for s in (from_films, from_crops))
    change = a.minus(b)
    print(f"{len(rows)} of {len(paths)} knees; AUC from films, crops: {areas}; change {change}")
    print(f"Memory: {max(memory[:50])} MiB by film 50, {max(memory)} MiB by film {len(memory)}")


def speed(root, random):
    right = next(root.glob("val/0/*R.png"))
    data = as_film({"R": right, "L": next(root.glob("val/0/*L.png"))}, random)
    detector = open_session(SHIPPED, threads=1)
    blank = np.zeros(detector.get_inputs()[0].shape, np.float32)
    steps = {
        "pydicom": lambda: pydicom.dcmread(io.BytesIO(data)).pixel_array,
        "detector": lambda: detector.run(None, {"images": blank}),
        "kneeml, two knees": lambda: prepare(Case({"image": data}), SETTINGS),
    }
    rounds = [[timeit.timeit(step, number=1) for step in steps.values()] for _ in range(101)]
    for name, seconds in zip(steps, np.median(rounds, axis=0), strict=True):
        print(f"{name}: {1000 * seconds:.1f} ms")


def refusals(root):
    knees = [crop_of(path.read_bytes(), path.stem[-1]) for path in root.glob("*/*/*.png")]
    reframed = sum(knee.fields["x2"] - knee.fields["x1"] != 224 for knee in knees if knee)
    print(f"Of {len(knees)} OAI crops, {knees.count(None)} refused and {reframed} reframed")


if __name__ == "__main__":
    root, random = Path(sys.argv[1]), np.random.default_rng(0)
    speed(root, random)
    framing(root, open_session(Path(sys.argv[2]) / BUNDLE / NETWORK_FILE), random)
    refusals(root)
