"""A user's films and boxes as examples, and how a detector does on them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from kneeml.data.readers.xray.boxes import YOLO_SCALE
from kneeml.errors import KneemlError, Refusal
from kneeml.runtime.case import read_input
from kneeml.runtime.imaging.radiograph import read_radiograph
from kneeml.runtime.xray.cropping import share_inside, whole
from kneeml.runtime.xray.detection import detect, overview
from kneeml.runtime.xray.geometry import parse_box
from kneeml.training.detector.dataset import Example

MATCH = 0.5


def read_examples(boxes: pd.DataFrame, as_shares: bool) -> Iterator[Example]:
    for path, rows in boxes.groupby("file_image"):
        try:
            film = read_radiograph(read_input(Path(str(path))))
            overview(film, 64)  # Refuses a blank film here, where its name is known.
            frames = [parse_box(box.split()) for box in rows["box"] if box]
            if as_shares:
                scales = whole(film).width / YOLO_SCALE, whole(film).height / YOLO_SCALE
                frames = [frame.scaled(*scales) for frame in frames]
            if any(share_inside(film, frame) < 0.2 for frame in frames):
                raise Refusal("a box lies mostly outside the image")
        except Refusal as fault:
            raise KneemlError(f"{path}: {fault}. Correct it, or remove its boxes.") from None
        yield film.upright(), [frame.turned(film.turn, film.stored.shape) for frame in frames]


def count_errors(examples: Iterable[Example], detector: Path) -> dict[str, float]:
    """Knees, those missed and false boxes, at an IoU of 0.5."""
    counts: Counter[str] = Counter()
    for film, frames in examples:
        found = [detection.frame for detection in detect(film, detector)]
        hits = sum(any(frame.iou(box) >= MATCH for box in found) for frame in frames)
        counts.update(knees=len(frames), missed=len(frames) - hits, false=len(found) - hits)
    return dict(counts)
