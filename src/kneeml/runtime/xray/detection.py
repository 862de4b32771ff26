"""Finding knees with a YOLO detector, through ONNX Runtime."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..imaging.pixels import resize, window
from ..imaging.radiograph import Radiograph
from ..sessions import small_session
from .geometry import Box, frame_of

SHIPPED = Path(__file__).with_name("detector.onnx")
MIN_CONFIDENCE = 0.5


@dataclass(frozen=True)
class Detection:
    frame: Box
    """In the film's pixels. It can overrun the film's edges."""
    confidence: float


def overview(film: Radiograph, size: int) -> NDArray[np.uint8]:
    """The film in its true proportions, with `size` pixels along its longer side."""
    rows, columns = film.stored.shape
    scale = size / max(rows * film.aspect, columns)
    # Two or three samples across each new pixel are enough, and far quicker than all of them.
    step = max(min(rows, columns, int(0.5 / scale / max(film.aspect, 1))), 1)
    sample = film.to_grey(film.stored[step // 2 :: step, step // 2 :: step])
    height, width = max(round(rows * film.aspect * scale), 1), max(round(columns * scale), 1)
    return window(resize(sample, height, width))


def letterbox(image: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], int, int]:
    """The image in the middle of a black square, and its distance from the left and the top."""
    size = max(image.shape)
    top, left = ((size - extent) // 2 for extent in image.shape)
    square = np.zeros((size, size), np.uint8)
    square[top : top + image.shape[0], left : left + image.shape[1]] = image
    return square, left, top


def detect(film: Radiograph, detector: Path = SHIPPED) -> list[Detection]:
    """The knees, most confident first."""
    session = small_session(detector)
    small = overview(film, session.get_inputs()[0].shape[-1])
    square, left, top = letterbox(small)
    rows = session.run(None, {"images": square[None, None] / np.float32(255)})[0][0].T
    rows = rows[rows[:, 4] > MIN_CONFIDENCE / 2]
    down, across = np.divide(film.stored.shape, small.shape).tolist()

    detections = []
    while len(rows) and (best := rows[rows[:, 4].argmax()])[4] >= MIN_CONFIDENCE:
        ious = np.array([Box.around(*best[:4]).iou(Box.around(*row[:4])) for row in rows])
        # The mean of the boxes that agree is steadier than the best one.
        joint = np.average(rows[ious > 0.6, :4], axis=0, weights=rows[ious > 0.6, 4]).tolist()
        frame = frame_of(Box.around(*joint)).moved(-left, -top).scaled(across, down)
        detections.append(Detection(frame, float(best[4])))
        rows = rows[ious < 0.1]
    return detections
