from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

from kneeml.case import Case
from kneeml.errors import Refusal
from kneeml.imaging.pixels import window
from kneeml.xray.data.film_phantom import draw_hand
from kneeml.xray.inference.detection import STARTER
from kneeml.xray.inference.geometry import Box
from kneeml.xray.inference.prepare import prepare
from tests.helpers import encode
from tests.xray.films import as_dicom, film
from tools.scenes import load_films

PIXELS, FRAMES = film()
CT = "data/test_files/CT_small.dcm"
RANDOM = np.random.default_rng(0)


def knees(data, **options):
    data = encode(data) if isinstance(data, np.ndarray) else data
    return prepare(Case({"image": data}, options), {"size": 112})


def box(knee):
    return Box(*(knee.fields[edge] for edge in Box._fields))


def sides(found):
    return [knee.fields["side"] for knee in found]


def test_a_film_gives_each_knee_with_its_side_and_box():
    found = knees(PIXELS)
    assert sides(found) == ["R", "L"]
    assert all(box(knee).iou(FRAMES[knee.fields["side"]]) > 0.85 for knee in found)
    assert sides(knees(PIXELS, side="L")) == ["L"]


def test_a_given_box_gives_the_crop_of_those_pixels():
    (knee,) = knees(PIXELS, box="30 100 230 300", side="R")
    (alone,) = knees(PIXELS[100:300, 30:230].copy(), box="0,0,200,200")
    assert (knee.array == alone.array).all()


def test_a_large_film_of_oblong_pixels_is_cropped_square_in_millimetres():
    large = np.array(Image.fromarray(PIXELS).resize((520 * 6, 400 * 3), Image.Resampling.BICUBIC))
    found = knees(as_dicom(large, ImagerPixelSpacing=[0.2, 0.1]))
    for knee, plain in zip(found, knees(PIXELS), strict=True):
        assert box(knee).width == pytest.approx(2 * box(knee).height, abs=3)
        assert np.corrcoef(knee.array.flat, plain.array.flat)[0, 1] > 0.95
        assert not knee.warnings


def test_a_strip_is_reframed_and_says_so():
    top = round(FRAMES["R"].y1 + 60)
    found = knees(PIXELS[top : top + 120])
    assert sides(found) == ["R", "L"]
    assert box(found[0]).iou(FRAMES["R"].moved(0, -top)) > 0.8
    assert "drawn out" in found[0].warnings[-1]


def test_the_side_comes_from_the_user_then_the_tag_then_the_image():
    single = PIXELS[:, :260].copy()
    assert sides(knees(as_dicom(single, Laterality=""))) == ["R"]
    assert sides(knees(as_dicom(single, Laterality="L"))) == ["L"]
    assert sides(knees(as_dicom(single, Laterality="L"), side="R")) == ["R"]


def test_a_missing_knees_label_does_not_land_on_the_other():
    with pytest.raises(Refusal, match="only the R knee"):
        knees(film("R")[0], side="L")


@pytest.mark.parametrize(
    "image",
    [
        RANDOM.integers(256, size=(300, 400), dtype=np.uint8),
        np.uint8(255 * draw_hand(RANDOM)),
        PIXELS[::-1].copy(),
        window(pydicom.dcmread(Path(pydicom.__file__).parent / CT).pixel_array.astype(float)),
        *load_sample_images().images,
    ],
    ids=["noise", "hand", "upside down", "CT", "temple", "flower"],
)
def test_what_is_no_knee_is_refused(image):
    with pytest.raises(Refusal, match="no upright frontal knee"):
        knees(image)


def test_the_starter_is_small():
    assert STARTER.stat().st_size < 6e6


def test_real_films_kept_out_of_training(real_data):
    missed = false = wrong_side = total = 0
    for pixels, frames in load_films(real_data / "films", held_out=True):
        width, other = pixels.shape[1], {"L": "R", "R": "L"}
        mirrored = {
            other[s]: Box(width - b.x2, b.y1, width - b.x1, b.y2) for s, b in frames.items()
        }
        for image, truth in [(pixels, frames), (pixels[:, ::-1].copy(), mirrored)]:
            found = knees(image)
            hits = [(s, k) for s, frame in truth.items() for k in found if frame.iou(box(k)) >= 0.5]
            total += len(truth)
            missed += len(truth) - len(hits)
            false += len(found) - len(hits)
            wrong_side += sum(side != knee.fields["side"] for side, knee in hits)
    print(f"{total} knees: {missed} missed, {false} false boxes, {wrong_side} wrong sides")
    assert missed <= 1
    assert false <= 1
    assert wrong_side <= 0.05 * total
