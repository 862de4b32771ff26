"""Other joints and replaced knees are refused, other metal is flagged, and real knees pass."""

import numpy as np
import pytest
from PIL import Image

from kneeml.runtime.case import Case, Prepared
from kneeml.runtime.errors import Refusal
from kneeml.runtime.xray.prepare import DOUBTED_BOX, METAL, REPLACED, prepare
from kneeml.runtime.xray.screening import distance
from tests.helpers import crop, encode

SCREENS = {"size": 224, "screens": True}
ALIGNS = SCREENS | {"align": True}


def rows(data, settings=SCREENS, **options):
    try:
        return prepare(Case({"image": data}, options), settings)
    except Refusal as refusal:
        return [str(refusal)]


def graded(data, settings=SCREENS):
    return sum(isinstance(row, Prepared) for row in rows(data, settings))


def painted(*blocks):
    pixels = (crop() * 0.7).astype(np.uint8)
    for top, bottom, left, right in blocks:
        pixels[top:bottom, left:right] = 255
    return encode(pixels)


def test_a_prosthesis_is_refused_and_a_screw_needs_a_reader():
    (plain,) = rows(painted())
    assert (plain.needs_reader, plain.warnings) == (False, ())
    prosthesis = painted((70, 122, 40, 184), (138, 148, 36, 188), (148, 200, 102, 122))
    assert rows(prosthesis, box="0 0 224 224") == [REPLACED]
    assert not graded(prosthesis, ALIGNS)
    (screwed,) = rows(painted((160, 166, 60, 160)))
    assert (screwed.needs_reader, screwed.warnings) == (True, (METAL,))


def test_a_users_box_is_graded_with_a_doubt():
    (row,) = rows(encode(np.rot90(crop())), box="0 0 224 224")
    assert row.needs_reader
    assert DOUBTED_BOX in row.warnings


def variants(path):
    """As it is, mirrored, cropped a little, and at other sizes."""
    image = Image.open(path).convert("L")
    for cut, scale in [(0, 1), (20, 0.7), (40, 1.3)]:
        part = image.crop((cut, cut // 2, image.width - cut // 2, image.height - cut))
        pixels = np.array(part.resize((round(part.width * scale), round(part.height * scale))))
        yield from (encode(view, "BMP") for view in (pixels, pixels[:, ::-1]))


def test_what_is_unlike_any_knee_lies_beyond_the_limit():
    assert distance(crop()) < 0.9
    assert distance(np.tile(crop()[::3, ::3], (3, 3))) > 1


def test_other_joints_are_refused(real_data):
    others = sorted(real_data.parent.glob("cases/not-knees/*"))
    if not others:
        pytest.skip("there are no radiographs of other joints")
    assert [path.name for path in others if any(map(graded, variants(path)))] == []


def test_other_joints_are_refused_in_any_proportions_by_a_model_that_aligns(real_data):
    for path in real_data.parent.glob("cases/not-knees/*"):
        image = Image.open(path).convert("L")
        sizes = [(image.width, round(image.height * aspect)) for aspect in (1, 0.7, 1.4)]
        for size in [*sizes, (224, 224)]:
            assert not graded(encode(np.array(image.resize(size)), "BMP"), ALIGNS), (path, size)


@pytest.mark.parametrize(("name", "height"), [("9599715R", 157), ("9691423R", 314)])
def test_a_knee_that_the_detector_loses_out_of_proportion_is_found_again(real_data, name, height):
    (path,) = real_data.glob(f"kneeKL224/val/*/{name}.png")
    data = encode(np.array(Image.open(path).resize((224, height))))
    assert not graded(data)
    (knee,) = rows(data, ALIGNS)
    assert [knee.fields[key] for key in ("side", "x2", "y2")] == ["R", 224, height]


def test_a_real_knee_full_of_staples_is_graded_with_a_warning(real_data):
    (knee,) = rows((real_data / "kneeKL224/train/2/9857800L.png").read_bytes())
    assert METAL in knee.warnings


@pytest.mark.slow
def test_under_one_real_knee_in_200_is_lost_to_screening(real_data):
    patterns = "kneeKL224/test/*/*", "other-hospital/*/*", "films/images/*"
    files = [path.read_bytes() for pattern in patterns for path in real_data.glob(pattern)]
    found = sum(graded(data, {"size": 224}) for data in files)
    assert sum(map(graded, files)) > 0.995 * found
