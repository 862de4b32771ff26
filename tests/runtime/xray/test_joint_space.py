"""Joint-space width, on phantoms whose widths are known."""

import itertools

import numpy as np
import pytest

from kneeml.core.geometry import Geometry
from kneeml.runtime.case import Case
from kneeml.runtime.imaging.radiograph import Radiograph
from kneeml.runtime.xray.joint_space import measure
from kneeml.runtime.xray.margins import SCALE, _follow
from kneeml.runtime.xray.prepare import prepare
from tests.films import HUNG, as_dicom
from tests.helpers import encode
from tests.joint_spaces import draw_joint

SETTINGS = {"size": 224, "align": True}


def knee(medial=3.0, lateral=6.0, pixel=(0.4, 0.4)):
    return np.rint(255 * draw_joint(medial, lateral, 76, pixel, seed=0)).astype(np.uint8)


def measured(pixels, side="R", settings=SETTINGS, **tags):
    data = as_dicom(pixels.copy(), **tags) if tags else encode(pixels)
    (prepared,) = prepare(Case({"image": data}, {"side": side}), settings)
    return prepared.measure()


def millimetres(space):
    return [space.millimetres(name) for name in ("medial", "lateral", "tibia")]


@pytest.mark.parametrize(
    ("widths", "pixel"), [((4.5, 5.5), (0.15, 0.15)), ((2, 7), (0.4, 0.4)), ((5, 2.5), (0.2, 0.4))]
)
def test_known_widths_are_found_whatever_the_pixels(widths, pixel):
    space = measured(knee(*widths, pixel), ImagerPixelSpacing=list(pixel))
    assert millimetres(space) == pytest.approx([*widths, 76], abs=0.2)
    assert space.cells()["jsw_medial_ratio"] == pytest.approx(widths[0] / 76, abs=0.003)
    assert (space.spacing, space.reason) == ("detector", "")


def test_a_closed_space_is_near_zero():
    assert measured(knee(medial=0), PixelSpacing=[0.4, 0.4]).millimetres("medial") < 0.6


def test_a_picture_has_ratios_and_no_millimetres():
    cells = measured(knee()).cells()
    assert cells["jsw_lateral_ratio"] == pytest.approx(6 / 76, abs=0.003)
    assert (cells["jsw_medial_mm"], cells["jsw_lateral_mm"], cells["jsw_spacing"]) == (
        None,
        None,
        "",
    )


def test_a_left_knee_a_negative_and_an_unaligned_model_give_the_same():
    expected, tags = [3, 6, 76], {"PixelSpacing": [0.4, 0.4]}
    for space in (
        measured(np.fliplr(knee()), "L", **tags),
        measured(255 - knee(), **tags),
        measured(knee(), settings=SETTINGS | {"align": False}, **tags),
    ):
        assert millimetres(space) == pytest.approx(expected, abs=0.2)


@pytest.mark.parametrize("orientation", ["R\\H", "F\\R"])
def test_lines_lie_in_the_image_as_it_is_stored(orientation):
    pixels, spacing = knee(pixel=(0.3, 0.4)), [0.3, 0.4]
    upright = measured(pixels, PixelSpacing=spacing)
    spacing = spacing[:: -1 if orientation[0] == "F" else 1]
    hung = measured(HUNG[orientation](pixels), PixelSpacing=spacing, PatientOrientation=orientation)
    assert millimetres(hung) == pytest.approx(millimetres(upright), abs=0.05)
    marked = np.zeros(pixels.shape)
    marked[int(upright.lines["tibia"][0][1]), int(upright.lines["tibia"][0][0])] = 1
    (place,) = np.argwhere(HUNG[orientation](marked)) + 0.5
    assert hung.lines["tibia"][0] == pytest.approx(place[::-1], abs=1)


def test_what_cannot_be_traced_has_a_reason_and_no_number():
    frame, pixels = Geometry((95, 72), (330, 72), (95, 307)), knee()
    assert not measure(Radiograph(pixels), frame, False).reason
    hidden = pixels.copy()
    hidden[:, 235:298] = 90
    for code, film in {"jsw_cut_off": pixels[:, :280], "jsw_margins": hidden}.items():
        space = measure(Radiograph(film), frame, False)
        assert (space.reason.code, space.ratio("medial")) == (code, None)
    assert space.ratio("lateral") == pytest.approx(6 / 76, abs=0.003)
    for film in (0 * pixels, np.random.default_rng(0).normal(size=pixels.shape)):
        space = measure(Radiograph(film), frame, False)
        assert (space.ratio("medial"), space.ratio("lateral")) == (None, None)


def test_a_point_goes_back_into_a_turned_and_mirrored_crop():
    frame = Geometry((330, 60), (95, 72), (345, 307))
    assert frame.to_crop(*frame.to_film(0.2, 0.7)) == pytest.approx((0.2, 0.7))


def test_a_spare_core_changes_no_width():
    assert measured(knee(), settings=SETTINGS | {"has_spare_core": True}) == measured(knee())


def test_a_trace_is_the_mean_over_every_path():
    evidence = np.random.default_rng(0).normal(0, 2, (3, 17))
    places, usual = np.arange(17.0), np.array([0, 1.5, 1])
    paths = np.array(list(itertools.product(range(17), repeat=3)))
    bends = ((np.diff(paths) - np.diff(usual)) / 0.9) ** 2
    weights = np.exp(evidence[range(3), paths].sum(axis=1) - 0.5 * bends.sum(axis=1))
    mean = np.average(paths, 0, weights)
    spread = np.sqrt(np.average((paths - mean) ** 2, 0, weights))
    # Beside its mirror image, so that chains which are traced together must stay apart.
    traced = _follow(
        np.array([evidence, evidence[:, ::-1]]), places, np.array([usual, -usual]) / SCALE
    )
    np.testing.assert_allclose(traced, [[mean, 16 - mean], [spread, spread]], atol=1e-5)
