from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

from kneeml.data.phantoms.films import draw_hand
from kneeml.errors import Refusal
from kneeml.reporting.overlays import over_case
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case, Prepared, Unusable
from kneeml.runtime.imaging.pixels import window
from kneeml.runtime.xray.detection import SHIPPED
from kneeml.runtime.xray.geometry import Box
from kneeml.runtime.xray.prepare import prepare
from tests.films import HUNG, as_dicom, film
from tests.helpers import encode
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
    assert "ends inside the box" in found[0].warnings[-1]


def test_the_side_comes_from_the_user_then_the_tag_then_the_image():
    single = PIXELS[:, :260].copy()
    assert sides(knees(as_dicom(single, Laterality=""))) == ["R"]
    assert sides(knees(as_dicom(single, Laterality="L"))) == ["L"]
    assert sides(knees(as_dicom(single, Laterality="L"), side="R")) == ["R"]


def test_each_answer_says_where_its_side_came_from():
    def sources(data, **options):
        return {knee.fields["side_source"] for knee in knees(data, **options)}

    single = PIXELS[:, :260].copy()
    assert sources(single) == {"image"}
    assert sources(single, side="R") == sources(PIXELS, box="30 100 230 300", side="R") == {"given"}
    assert sources(as_dicom(single, Laterality="R")) == {"header"}
    assert sources(as_dicom(single, StudyDescription="Right knee")) == {"header"}
    assert sources(PIXELS) == sources(as_dicom(PIXELS, Laterality="R"), side="L") == {"position"}
    assert sources(as_dicom(PIXELS, PatientOrientation=["L", "F"])) == {"header"}


@pytest.mark.parametrize(
    ("tags", "given", "warning"),
    [
        ({"SeriesDescription": "KNEE LEFT PA"}, "", "looks like the other side"),
        ({"Laterality": "L"}, "", "looks like the other side"),
        ({"Laterality": "L"}, "R", "header names the other side"),
        ({"Laterality": "R", "SeriesDescription": "KNEE LEFT"}, "", "contradicts itself"),
    ],
)
def test_a_clash_of_sides_is_told_and_needs_a_reader(tags, given, warning):
    (knee,) = knees(as_dicom(PIXELS[:, :260].copy(), **tags), side=given)
    assert knee.needs_reader
    assert warning in " ".join(knee.warnings)


def test_a_studys_side_does_not_name_the_only_knee_found_of_two():
    pixels = PIXELS.copy()
    x1, y1, x2, y2 = map(round, FRAMES["R"])
    pixels[y1 + 40 : y2, x1:x2] = 255
    missed, left = knees(as_dicom(pixels, StudyDescription="KNEE RIGHT"))
    assert isinstance(missed, Unusable)
    assert (left.fields["side"], left.needs_reader) == ("L", False)


@pytest.mark.parametrize(("above", "below"), [(800, 800), (1400, 900)])
@pytest.mark.parametrize("shown", ["RL", "R"])
def test_a_long_leg_film_gives_the_knees_of_its_middle(above, below, shown):
    short = PIXELS[:, : 260 * len(shown)]
    legs = np.pad(short, ((above, below), (0, 0)), "edge")
    found = knees(as_dicom(legs, SeriesDescription="Hip to ankle AP"))
    assert sides(found) == list(shown)
    for knee, twin in zip(found, knees(short.copy()), strict=True):
        assert box(knee).iou(box(twin).moved(0, above)) > 0.85


def test_a_knee_needs_as_many_pixels_as_grading_does():
    preview = encode(np.array(Image.fromarray(PIXELS).reduce(2)))
    for options in ({}, {"box": "15 50 115 150"}):
        with pytest.raises(Refusal, match="under 120 pixels across"):
            prepare(Case({"image": preview}, options), {"size": 224})
    assert sides(prepare(Case({"image": preview}), {"size": 64})) == ["R", "L"]


def hung(pixels, orientation, **tags):
    return as_dicom(HUNG[orientation](pixels).copy(), PatientOrientation=orientation, **tags)


@pytest.mark.parametrize("orientation", HUNG)
def test_a_film_is_turned_by_its_header_and_boxes_stay_in_its_stored_pixels(orientation):
    data = hung(PIXELS, orientation)
    for knee, twin in zip(knees(data), knees(PIXELS), strict=True):
        assert knee.fields["side"] == twin.fields["side"]
        assert (knee.array == twin.array).all()
    mask = np.zeros_like(PIXELS)
    mask[100:300, 30:230] = 1
    rows, columns = HUNG[orientation](mask).nonzero()
    stored = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    (given,) = knees(data, box=" ".join(map(str, stored)))
    assert box(given) == stored
    assert (given.array == knees(PIXELS, box="30 100 230 300")[0].array).all()


@pytest.mark.parametrize("orientation", HUNG)
def test_heat_lands_on_the_same_bone_however_the_film_is_stored(orientation):
    def place(data, shape):
        left, heat = knees(data)[1], np.full((112, 112), 1e-9, np.float32)
        heat[10:30, 10:30] = 1
        answer = Answer("", "", "", False, None, side="L", box=box(left), array=left.array)
        shown = np.asarray(over_case(Case({"image": data}), answer, heat)).astype(int)
        tint = np.ptp(shown[:, : len(shown) * shape[1] // shape[0]], axis=2)
        return np.array(Image.fromarray(np.uint8(tint > tint.max() / 2)).resize(shape[::-1], 0))

    expected = HUNG[orientation](place(encode(PIXELS), PIXELS.shape))
    found = place(hung(PIXELS, orientation), expected.shape)
    assert (found & expected).sum() > 0.6 * expected.sum() > 0


def test_a_mirrored_single_knee_keeps_its_side():
    (knee,) = knees(hung(PIXELS[:, :260], "RA\\F"))
    assert (knee.fields["side"], knee.warnings) == ("R", ())


def test_oblong_pixels_turn_with_their_film():
    wide = np.repeat(PIXELS, 2, axis=1)
    found = knees(hung(wide, "F\\R", PixelSpacing=[0.3, 0.6]))
    assert box(found[0]).height == pytest.approx(2 * box(found[0]).width, abs=3)
    assert not found[0].warnings


def test_a_wrong_orientation_tag_is_named():
    with pytest.raises(Refusal, match="patient orientation"):
        knees(as_dicom(PIXELS, PatientOrientation=["L", "H"]))


@pytest.mark.parametrize("side", "RL")
@pytest.mark.parametrize("cover", [0, 255, "noise"])
def test_a_knee_that_is_hidden_still_gets_a_row(side, cover):
    pixels = PIXELS.copy()
    x1, y1, x2, y2 = map(round, FRAMES[side])
    joint = pixels[y1 + 40 : y2, x1:x2]
    joint[:] = RANDOM.integers(256, size=joint.shape) if cover == "noise" else cover
    found = knees(pixels)
    assert sides(found) == ["R", "L"]
    assert [isinstance(knee, Unusable) for knee in found] == [side == "R", side == "L"]
    assert sides(knees(pixels, side="L" if side == "R" else "R")) != [side]


def test_a_single_knee_gains_no_row_unless_its_header_says_both():
    (alone,) = knees(film("R")[0])
    assert "room for a second knee" in alone.warnings[0]
    assert not knees(as_dicom(film("R")[0], Laterality="R"))[0].warnings
    assert sides(knees(as_dicom(film("R")[0], ImageLaterality="B"))) == ["R", "L"]
    assert sides(knees(as_dicom(PIXELS[:, :260].copy(), ImageLaterality="B"))) == ["R"]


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


def test_the_shipped_detector_is_small():
    assert SHIPPED.stat().st_size < 6e6


def test_real_films_kept_out_of_training(real_data):
    missed = false = wrong_side = total = 0
    for pixels, frames in load_films(real_data / "films", held_out=True):
        width, other = pixels.shape[1], {"L": "R", "R": "L"}
        mirrored = {
            other[s]: Box(width - b.x2, b.y1, width - b.x1, b.y2) for s, b in frames.items()
        }
        for image, truth in [(pixels, frames), (pixels[:, ::-1].copy(), mirrored)]:
            found = knees(image)
            found = [knee for knee in found if isinstance(knee, Prepared)]
            hits = [(s, k) for s, frame in truth.items() for k in found if frame.iou(box(k)) >= 0.5]
            total += len(truth)
            missed += len(truth) - len(hits)
            false += len(found) - len(hits)
            wrong_side += sum(side != knee.fields["side"] for side, knee in hits)
    print(f"{total} knees: {missed} missed, {false} false boxes, {wrong_side} wrong sides")
    assert missed <= 1
    assert false <= 1
    assert wrong_side <= 0.05 * total
