"""Each kind of augmentation against a literal version, with chosen numbers for the random ones."""

from itertools import cycle, product

import numpy as np
import pytest
import torch
from scipy.fft import dctn, idctn
from scipy.ndimage import gaussian_filter, map_coordinates

from kneeml.models.augment import augment
from kneeml.models.sspe.augment import augment_films, random_mirror
from kneeml.workspace.params.xray import FilmAugment

SIZE = 40
IMAGE = np.random.default_rng(0).integers(0, 256, (SIZE, SIZE)).astype(float)
ROWS, COLUMNS = np.indices(IMAGE.shape, float)
CENTRE = (SIZE - 1) / 2
NONE = dict.fromkeys(FilmAugment.model_fields, 0.0)


def batch(count=1, image=IMAGE):
    return torch.tensor(image).byte().expand(count, 1, SIZE, SIZE)


def both(images, **amounts):
    """As training applies them, but from 0 to 255."""
    params = FilmAugment(**NONE | amounts)
    images = random_mirror(images, params.mirror)[0]
    return 255 * augment(augment_films(images, params), params).numpy()


@pytest.fixture
def drawing(monkeypatch):
    """Makes `torch.rand` fill its results with these numbers, or arrays, in turn."""

    def draw(*numbers):
        each = cycle(map(torch.tensor, numbers))
        monkeypatch.setattr(torch, "rand", lambda *shape, **_: torch.zeros(*shape) + next(each))

    return draw


def assert_gives(expected, image=IMAGE, **amounts):
    changed = both(batch(image=image), **amounts)[0, 0]
    np.testing.assert_allclose(changed, expected.clip(0, 255), atol=0.01)


def sampled(rows, columns):
    return map_coordinates(IMAGE, [rows, columns], order=1, mode="nearest")


def test_zero_amounts_change_nothing():
    assert_gives(IMAGE)


@pytest.mark.parametrize("kind", NONE)
def test_each_image_of_a_batch_gets_a_change_of_its_own(kind):
    torch.manual_seed(0)
    assert both(batch(32), **{kind: 0.2}).std(axis=0).max() > 1


def test_the_slices_of_a_stack_move_together():
    moved = augment(batch().expand(1, 3, SIZE, SIZE), FilmAugment())
    torch.testing.assert_close(moved, moved[:, :1].expand_as(moved))


@pytest.mark.parametrize(("drawn", "sign"), [(0.0, -1), (1.0, 1)])
class TestAtBothLimits:
    def test_rotation_is_in_degrees_about_the_centre(self, drawing, drawn, sign):
        drawing(drawn)
        turned = (COLUMNS - CENTRE + 1j * (ROWS - CENTRE)) * np.exp(1j * np.radians(sign * 30))
        assert_gives(sampled(CENTRE + turned.imag, CENTRE + turned.real), rotation=30)

    def test_shift_is_a_share_of_the_image(self, drawing, drawn, sign):
        drawing(drawn)
        assert_gives(sampled(ROWS + sign * 4, COLUMNS + sign * 4), shift=4 / SIZE)

    def test_zoom_is_about_the_centre(self, drawing, drawn, sign):
        drawing(drawn)
        rows, columns = (CENTRE + (axis - CENTRE) * (1 + sign * 0.2) for axis in (ROWS, COLUMNS))
        assert_gives(sampled(rows, columns), zoom=0.2)

    def test_intensity_is_gamma_then_contrast_and_brightness(self, drawing, drawn, sign):
        drawing(drawn)
        curved = (IMAGE / 255) ** np.exp(sign * 0.4)
        assert_gives(255 * ((curved - 0.5) * (1 + sign * 0.2) + 0.5 + sign * 0.1), intensity=0.4)

    def test_aspect_stretches_the_height_about_the_joint_line(self, drawing, drawn, sign):
        drawing(drawn, 1 - drawn)
        joint = 0.59 * SIZE - 0.5
        assert_gives(sampled(joint + (ROWS - joint) * np.exp(sign * 0.3), COLUMNS), aspect=0.3)


@pytest.mark.parametrize(("drawn", "expected"), [(0.29, np.fliplr(IMAGE)), (0.31, IMAGE)])
def test_mirror_swaps_left_and_right_with_its_chance(drawing, drawn, expected):
    drawing(drawn)
    assert_gives(expected, mirror=0.3)


def test_a_batch_that_exchanges_regions_is_mirrored_whole_or_not_at_all():
    torch.manual_seed(0)
    batches = [random_mirror(batch(8), 0.5, exchanges=True)[0] for _ in range(10)]
    assert {int((images != batch()).flatten(1).any(dim=1).sum()) for images in batches} == {0, 8}


def test_a_strip_loses_the_top_and_the_bottom_with_its_chance(drawing):
    drawing(0.5)
    top, bottom = 0.235 * SIZE - 0.5, 0.855 * SIZE - 0.5
    assert_gives(sampled(ROWS.clip(top, bottom), COLUMNS), strips=0.6)
    assert_gives(IMAGE, strips=0.4)


def test_sharpness_blurs_or_masks_unsharply(drawing):
    drawing(0.0, 0.5)
    assert_gives(gaussian_filter(IMAGE, 1.0, mode="nearest", radius=6), sharpness=1)
    drawing(0.75, 0.5)
    assert_gives(2 * IMAGE - gaussian_filter(IMAGE, 1.75, mode="nearest", radius=6), sharpness=1)


def test_tone_is_a_rising_curve_from_black_to_white(drawing):
    drawing(drawn := [0.0, 1.0, 0.2, 0.9, 0.5, 0.3], 0.5, 0.5, 0.5, 0.5, 0.5)
    knots = np.append(0, np.exp(2 * np.array(drawn) - 1).cumsum())
    assert_gives(np.interp(IMAGE, np.linspace(0, 255, 7), 255 * knots / knots[-1]), tone=1)


def test_tone_shades_smoothly_across_the_image(drawing):
    drawing(0.5, [0.0, 1 / 3, 2 / 3, 1.0], 0.5, 0.5, 0.5, 0.5)
    shaded = both(batch(image=np.full_like(IMAGE, 100)), tone=1)[0, 0]
    # The four knots lie at the centres of the image's quarters, which are between two pixels.
    at_knots = (shaded[:, 4::10] + shaded[:, 5::10]) / 2
    expected = np.tile(100 * np.exp(np.linspace(-0.25, 0.25, 4)), (SIZE, 1))
    np.testing.assert_allclose(at_knots, expected, atol=0.1)


def test_noise_has_a_deviation_of_at_most_its_share_of_white(drawing):
    torch.manual_seed(0)
    for drawn, deviation in [(1.0, 25.5), (0.5, 25.5 / 4)]:
        drawing(drawn)
        added = both(batch(16, np.full_like(IMAGE, 128)), noise=0.1) - 128
        assert (added.mean(), added.std()) == pytest.approx((0, deviation), abs=0.02 * deviation)


def test_compression_rounds_each_blocks_cosine_transform(drawing):
    drawing(0.45)
    table = np.minimum(10 + 0.9 * np.indices((8, 8)).sum(axis=0) ** 2, 110)
    expected = np.empty_like(IMAGE)
    for top, left in product(range(0, SIZE, 8), repeat=2):
        block = np.s_[top : top + 8, left : left + 8]
        rounded = np.rint(dctn(IMAGE[block], norm="ortho") / table) * table
        expected[block] = idctn(rounded, norm="ortho")
    changed = both(batch(), compression=1.0)[0, 0]
    # A coefficient that lies halfway can round either way.
    assert np.median(np.abs(changed - expected.clip(0, 255))) < 0.01
    assert np.abs(changed - IMAGE).mean() > 5
