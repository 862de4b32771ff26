"""Changes to a case's images that leave the knee the same, as files that any model reads."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from nibabel.nifti1 import Nifti1Image
from PIL import Image, ImageFilter

from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.imaging.pixels import resize, window
from kneeml.runtime.imaging.radiograph import read_radiograph
from kneeml.runtime.imaging.volume import Volume
from kneeml.runtime.mri.exams import read_exams
from kneeml.runtime.settings import Settings
from kneeml.runtime.views import shifted
from kneeml.runtime.xray.cropping import surroundings
from kneeml.runtime.xray.geometry import Box

CROP = 224
"""Amounts are in pixels of a crop that is this wide."""
Apply = Callable[[Image.Image, float], Image.Image]
"""It takes an image, and how many of its pixels make one of such a crop."""


@dataclass(frozen=True)
class Perturbation:
    title: str
    apply: Apply
    suits_mri: bool = True
    """An exam states its voxels' size, and is not stored as JPEG."""


def _move(image: Image.Image, pixel: float) -> Image.Image:
    step = max(round(3 * pixel), 1)
    return Image.fromarray(shifted(np.asarray(image), step, step))


def _height_times(factor: float) -> Apply:
    return lambda image, _: image.resize((image.width, round(factor * image.height)))


def _encode(image: Image.Image, kind: str, **options: int) -> bytes:
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


PERTURBATIONS = {
    "moved": Perturbation(f"Moved by 3 pixels of {CROP}", _move),
    "squashed": Perturbation("Squashed to 0.7", _height_times(0.7), suits_mri=False),
    "stretched": Perturbation("Stretched to 1.4", _height_times(1.4), suits_mri=False),
    "blurred": Perturbation(
        "Blurred", lambda image, pixel: image.filter(ImageFilter.GaussianBlur(pixel))
    ),
    "sharpened": Perturbation(
        "Sharpened", lambda image, pixel: image.filter(ImageFilter.UnsharpMask(2 * pixel, 150, 0))
    ),
    "jpeg": Perturbation(
        "Saved as JPEG 50",
        lambda image, _: Image.open(io.BytesIO(_encode(image, "JPEG", quality=50))),
        suits_mri=False,
    ),
}


def perturbations_for(settings: Settings) -> dict[str, Perturbation]:
    return {k: one for k, one in PERTURBATIONS.items() if one.suits_mri or settings.task != "mri"}


def perturbed(case: Case, knee: Answer, settings: Settings) -> Iterator[Case]:
    """The knee as it is and then under each change, all cut out and stored in the same way."""
    changes: list[Apply] = [lambda image, _: image]
    changes += [one.apply for one in perturbations_for(settings).values()]
    return (_exams if settings.task == "mri" else _radiographs)(case, knee, settings, changes)


def _radiographs(
    case: Case, knee: Answer, settings: Settings, changes: Iterable[Apply]
) -> Iterator[Case]:
    """The knee's surroundings at the crop's scale. For an 8-bit crop, that is the image itself."""
    stored = case.once("film", lambda: read_radiograph(case.files["image"]))
    film, frame = stored.upright(), Box(*knee.box).turned(stored.turn, stored.stored.shape)
    size = max(settings.preprocess["size"], CROP)
    grey, part = surroundings(film, frame, size)
    scale = size / frame.width
    pixels = resize(grey, round(part.height * scale * film.aspect), round(part.width * scale))
    is_8_bit = np.array_equal(grey, grey.clip(0, 255).round())
    region = Image.fromarray(pixels.round().astype(np.uint8) if is_8_bit else window(pixels))
    # The film's header and the knee's place in it are gone. What the anatomy says is read again.
    is_side_known = knee.side and knee.details.get("side_source") != "image"
    for change in changes:
        image, options = change(region, size / CROP), {"side": str(knee.side)}
        options = options if is_side_known else {}
        if case.options.get("box"):
            box = frame.moved(-part.x1, -part.y1)
            box = box.scaled(image.width / part.width, image.height / part.height)
            options["box"] = " ".join(str(round(edge)) for edge in box)
        yield Case({"image": _encode(image, "PNG", compress_level=0)}, options)


def _exams(
    case: Case, knee: Answer, settings: Settings, changes: Iterable[Apply]
) -> Iterator[Case]:
    """Each slice of the views that the model read. A slice's width counts as a crop's."""
    views, trained = settings.preprocess["views"], settings.preprocess.get("trained_sequences")
    exam = max(read_exams(case, views, trained), key=lambda exam: exam.side == knee.side)
    volumes = {name: exam.view(name).volume for name in exam.sources}
    slices = {name: [*map(Image.fromarray, window(v.voxels))] for name, v in volumes.items()}
    for change in changes:
        files = {
            name: _volume_file(volumes[name], [change(one, one.width / CROP) for one in images])
            for name, images in slices.items()
        }
        yield Case(files, case.options)


def _volume_file(volume: Volume, slices: list[Image.Image]) -> bytes:
    voxels = np.stack([np.asarray(image) for image in slices])
    if volume.steps is None or not volume.in_millimetres:
        np.save(file := io.BytesIO(), voxels)
        return file.getvalue()
    # NIfTI counts to the right and anterior, and an affine with no origin would be doubted.
    affine = np.r_[np.c_[(volume.steps * [-1, -1, 1]).T, [1, 1, 1]], [[0, 0, 0, 1]]]
    return Nifti1Image(voxels, affine).to_bytes()
