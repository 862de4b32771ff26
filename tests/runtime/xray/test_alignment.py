"""A crop that is framed by anatomy is the same, however the image was framed."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import map_coordinates

from kneeml.reporting.overlays import in_box, without_padding
from kneeml.runtime.answer import EDGES, Answer
from kneeml.runtime.case import Case
from kneeml.runtime.xray.prepare import prepare
from tests.films import HUNG, as_dicom, film
from tests.helpers import crop, encode

BAND = slice(90, 170)


def knees(data, align=True, **options):
    return prepare(Case({"image": data}, options), {"size": 224, "align": align})


def likeness(first, second):
    return np.corrcoef(first[BAND, 20:-20].ravel(), second[BAND, 20:-20].ravel())[0, 1]


CHANGES = {
    "moved": lambda image: image.crop((0, 9, 218, 224)),
    "turned": lambda image: image.rotate(6, Image.Resampling.BICUBIC, fillcolor=40),
    "squashed": lambda image: image.resize((224, 157)),
    "stretched": lambda image: image.resize((224, 314)),
    "enlarged": lambda image: image.resize((1000, 1000)),
    "mirrored": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "negative": lambda image: image.point(lambda level: 255 - level),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_band_does_not_follow_the_framing(change):
    (plain,) = knees(encode(crop(grade=2)))
    (changed,) = knees(encode(np.array(CHANGES[change](Image.fromarray(crop(grade=2))))))
    assert likeness(plain.array, changed.array) > 0.97


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("hung", ["L\\F", "R\\H", "F\\R"])
def test_the_geometry_leads_from_each_pixel_back_to_the_stored_film(hung, align):
    stored = np.ascontiguousarray(HUNG[hung](film()[0]))
    both = knees(as_dicom(stored, PatientOrientation=hung.split("\\")), align)
    assert [knee.fields["side"] for knee in both] == ["R", "L"]
    for knee in both:
        down, across = (np.indices((224, 224)) + 0.5) / 224
        x, y = knee.geometry.to_film(across, down)
        fetched = map_coordinates(stored.astype(float), [y - 0.5, x - 0.5], order=1)
        assert likeness(fetched, knee.array) > 0.98


@pytest.mark.parametrize("hung", ["L\\F", "R\\H", "F\\R"])
def test_heat_over_an_aligned_crop_is_redrawn_over_the_box(hung):
    tilted = np.array(Image.fromarray(film()[0]).rotate(6, Image.Resampling.BICUBIC))
    data = as_dicom(np.ascontiguousarray(HUNG[hung](tilted)), PatientOrientation=hung.split("\\"))
    for knee, unaligned in zip(knees(data), knees(data, False), strict=True):
        side, box = knee.fields["side"], tuple(knee.fields[edge] for edge in EDGES)
        answer = Answer("", "", "", False, None, side=side, box=box, geometry=knee.geometry)
        # With the network's own input as the heat, it must cover the same anatomy.
        heat = in_box(answer, knee.array.astype(np.float32))[:, :: -1 if side == "L" else 1]
        assert likeness(heat, unaligned.array) > 0.98 > likeness(knee.array, unaligned.array)


def test_no_heat_lies_where_the_crop_repeats_the_images_edge():
    data = encode(crop()[50:])
    (knee,) = knees(data)
    answer = Answer("", "", "", False, None, geometry=knee.geometry, array=knee.array)
    heat = without_padding(Case({"image": data}), answer, np.ones((224, 224), np.float32))
    assert not heat[:25].any()
    assert heat[90:170, 40:-40].all()
    exam = Answer("", "", "", False, None, array=np.pad(np.ones((1, 1, 2, 2), np.uint8), 1))
    assert without_padding(Case({}), exam, np.ones((3, 3, 4, 4), np.float32)).sum() == 4


def test_only_a_plain_crop_spares_the_detector():
    def is_searched(pixels):
        prepare(case := Case({"image": encode(pixels)}), {"size": 224, "align": True})
        return any(name.startswith("knees") for name in case.derived)

    assert not is_searched(crop())
    assert is_searched(np.pad(crop(), 40, "edge"))
    assert (
        knees(encode(crop()))[0].array == knees(encode(crop()), box="0 0 224 224")[0].array
    ).all()


def test_without_alignment_the_band_follows_the_framing():
    turned = np.array(CHANGES["turned"](Image.fromarray(crop(grade=2))))
    (plain,), (changed,) = (knees(encode(pixels), False) for pixels in (crop(grade=2), turned))
    assert likeness(plain.array, changed.array) < 0.9


def test_an_edge_is_warned_of_only_where_it_cuts_the_joint():
    def codes(pixels, box):
        (knee,) = knees(encode(pixels), box=box, side="R")
        return {warning.code for warning in knee.warnings}

    assert "cut_off" not in codes(crop()[85:175], "0 -85 224 139")
    assert "cut_off" in codes(crop()[:, :170], "0 0 224 224")
