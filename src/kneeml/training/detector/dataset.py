"""Films and their boxes as a YOLO data set. It is a copy, since ultralytics writes into it."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image

from kneeml.runtime.imaging.radiograph import Radiograph
from kneeml.runtime.xray.detection import letterbox, overview
from kneeml.runtime.xray.geometry import Box, joint_of

Example = tuple[Radiograph, Sequence[Box]]


def write_dataset(
    folder: Path, train: Iterable[Example], val: Iterable[Example], size: int
) -> Path:
    """Write the films as the detector will see them, and give the file that describes them."""
    for split, examples in {"train": train, "val": val}.items():
        images, labels = folder / "images" / split, folder / "labels" / split
        images.mkdir(parents=True)
        labels.mkdir(parents=True)
        for number, (film, frames) in enumerate(examples):
            small = overview(film, size)
            square, left, top = letterbox(small)
            Image.fromarray(square).save(images / f"{number}.png", compress_level=1)
            down, across = (
                new / old for new, old in zip(small.shape, film.stored.shape, strict=True)
            )
            joints = [joint_of(frame).scaled(across, down).moved(left, top) for frame in frames]
            (labels / f"{number}.txt").write_text("".join(_line(joint, size) for joint in joints))
    described = {"path": str(folder.absolute()), "names": ["knee"], "channels": 1}
    path = folder / "data.yaml"
    path.write_text(json.dumps(described | {"train": "images/train", "val": "images/val"}))
    return path


def _line(joint: Box, size: int) -> str:
    box = Box(*(min(max(edge / size, 0), 1) for edge in joint))
    return f"0 {box.centre[0]:.5f} {box.centre[1]:.5f} {box.width:.5f} {box.height:.5f}\n"
