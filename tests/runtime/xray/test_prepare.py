import numpy as np
import pytest

from kneeml.errors import Refusal
from kneeml.runtime.case import Case
from kneeml.runtime.imaging.pixels import window
from kneeml.runtime.xray.prepare import prepare
from tests.helpers import crop, encode

SETTINGS = {"size": 224}


def one(data, **options):
    (prepared,) = prepare(Case({"image": data}, options), SETTINGS)
    return prepared


def apart(first, second):
    return np.abs(first.array.astype(int) - second.array).max()


@pytest.mark.parametrize(
    "saved",
    [
        lambda knee: encode(knee.astype(np.uint16) * 257),
        lambda knee: encode(knee.astype(np.uint16) * 16, "TIFF"),
        lambda knee: encode(knee.astype(np.float32) / 255, "TIFF"),
        lambda knee: encode(np.dstack([knee] * 3)),
        lambda knee: encode(255 - knee),
        lambda knee: encode(knee[:, ::-1]),
    ],
)
def test_depth_colour_polarity_and_side_do_not_change_the_crop(saved):
    assert apart(one(saved(crop())), one(encode(crop()))) <= 1


def test_different_knees_differ():
    assert apart(one(encode(crop(0))), one(encode(crop(1)))) > 50


@pytest.mark.parametrize("side", ["L", "R"])
def test_the_side_is_read_from_the_image(side):
    assert one(encode(crop(side=side))).fields["side"] == side


def test_a_given_side_wins_with_a_warning():
    prepared = one(encode(crop(side="R")), side="left")
    assert prepared.fields["side"] == "L"
    assert "other side" in prepared.warnings[0]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"hello", "not a"),
        (encode(crop())[:900], "damaged"),
        (encode(np.full((224, 224), 7, np.uint8)), "blank"),
        (encode(crop()[:8, :8]), "pixels across"),
    ],
    ids=["text", "cut short", "blank", "tiny"],
)
def test_unusable_images_are_refused(data, reason):
    with pytest.raises(Refusal, match=reason):
        one(data)


@pytest.mark.slow
def test_real_negatives_and_sides(real_data):
    root = real_data / "kneeKL224"
    negatives, wrong_sides = set(), []
    listed = set((real_data / "kneeKL224-negatives.txt").read_text().split())
    # `python -m benchmarks.real_crops` goes through them all.
    paths, refused = {*sorted(root.glob("*/*/*.png"))[::20], *map(root.joinpath, listed)}, 0
    for path in paths:
        try:
            prepared = one(path.read_bytes())
        except Refusal:
            refused += 1
            continue
        if any("negative" in warning for warning in prepared.warnings):
            negatives.add(path.relative_to(root).as_posix())
        if prepared.fields["side"] != path.stem[-1]:
            wrong_sides.append(path.name)
    assert negatives == listed
    assert not wrong_sides
    assert refused <= 0.005 * len(paths)


@pytest.mark.parametrize("shape", [(101, 1), (37, 53), (224, 224)])
def test_the_window_is_that_of_numpys_percentiles(shape):
    pixels = np.random.default_rng(0).normal(0, 900, shape).astype(np.float32)
    before, (low, high) = pixels.copy(), np.percentile(pixels, [1, 99]).astype(np.float32)
    assert (window(pixels) == np.rint(((before - low) * (255 / (high - low))).clip(0, 255))).all()
    assert (pixels == before).all()
