"""Train the starter detector: `python -m tools.train_detector PATH/kneeKL224 PATH/films`.

It learns from the OAI `train` crops (P. Chen 2018, doi:10.17632/56rmx5bjcr.1), from four fifths of
the films of I. M. Wani and S. Arora (2021, doi:10.17632/fxjm8fb6mw.2), both CC BY 4.0, and from
phantoms. The films' `boxes.csv` is model-labelled. Nothing is chosen on the held-out films.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from kneeml.runtime.imaging.radiograph import Radiograph
from kneeml.runtime.xray.detection import SHIPPED
from kneeml.training.detector.dataset import write_dataset
from kneeml.training.detector.yolo import train_detector
from kneeml.workspace.params.xray import Detector
from tools.scenes import Scenes, load_films

IMAGES, PARAMS = 12_000, Detector(epochs=8, size=224)


def examples(scenes, count):
    for _ in range(count):
        pixels, frames = scenes.draw()
        yield Radiograph(pixels), frames


if __name__ == "__main__":
    crops = sorted(Path(sys.argv[1]).glob("train/*/*.png"))
    scenes = Scenes(crops, list(load_films(Path(sys.argv[2]), held_out=False, shrink=2)), seed=0)
    with TemporaryDirectory() as scratch:
        parts = examples(scenes, IMAGES), examples(scenes, 200)
        train_detector(write_dataset(Path(scratch), *parts, PARAMS.size), PARAMS, SHIPPED)
