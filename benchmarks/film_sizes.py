"""How the starter's grades change as real films shrink.

python benchmarks/film_sizes.py PATH/films/images
"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from kneeml.prediction.packages import STARTER, load_predictor
from kneeml.runtime.case import Case
from kneeml.runtime.xray import prepare

WIDTHS = (200, 160, 128, 112, 96, 80, 64)


def graded(predictor, data):
    return {a.side: a for a in predictor.predict(Case({"image": data})) if a.status == "ok"}


def shrunk(image, scale):
    size = round(image.width * scale), round(image.height * scale)
    image.resize(size, Image.Resampling.LANCZOS).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


if __name__ == "__main__":
    prepare.MIN_KNEE_PIXELS = 0  # This is the measurement that sets it.
    predictor, pairs = load_predictor(STARTER), {width: [] for width in WIDTHS}
    for path in sorted(Path(sys.argv[1]).iterdir())[::3]:
        full, image = graded(predictor, path.read_bytes()), Image.open(path).convert("L")
        for width in WIDTHS if full else ():
            scale = width / np.mean([knee.box[2] - knee.box[0] for knee in full.values()])
            small = graded(predictor, shrunk(image, scale))
            pairs[width] += [(full[side], small[side]) for side in full.keys() & small.keys()]
    for width, knees in pairs.items():
        changed = sum(a.prediction != b.prediction for a, b in knees)
        moves = [abs(a.outputs["expected_grade"] - b.outputs["expected_grade"]) for a, b in knees]
        print(f"{width} pixels: {changed} of {len(knees)} change; mean move {np.mean(moves):.2f}")
