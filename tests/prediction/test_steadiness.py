import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from nibabel.nifti1 import Nifti1Image
from PIL import Image, ImageFilter

from kneeml.evaluation.gate_rules import judge_stability
from kneeml.evaluation.steadiness import Steadiness
from kneeml.prediction.packages import STARTER, load_predictor
from kneeml.prediction.perturbations import PERTURBATIONS, perturbed
from kneeml.prediction.steadiness import measure_steadiness
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.imaging.pixels import window
from kneeml.runtime.mri.exams import read_exams
from kneeml.runtime.xray.prepare import prepare
from kneeml.workspace.params.schema import Gate
from tests.films import as_dicom, film
from tests.helpers import crop, encode, save

XRAY = SimpleNamespace(task="xray", preprocess={"size": 224})


def answer(**known):
    return Answer("", "", "", False, None, **known)


def pixels_of(case):
    return np.asarray(Image.open(io.BytesIO(case.files["image"])))


def test_a_crop_is_changed_as_the_manual_says():
    image = Image.fromarray(knee := crop())
    literal = [
        knee,
        np.pad(knee, (3, 0), "edge")[:-3, :-3],
        image.resize((224, 157), Image.Resampling.BICUBIC),
        image.resize((224, 314), Image.Resampling.BICUBIC),
        image.filter(ImageFilter.GaussianBlur(1)),
        image.filter(ImageFilter.UnsharpMask(2, 150, 0)),
        Image.open(io.BytesIO(encode(knee, "JPEG", quality=50))),
    ]
    copies = perturbed(Case({"image": encode(knee)}), answer(box=(0, 0, 224, 224)), XRAY)
    for copy, expected in zip(copies, literal, strict=True):
        assert np.array_equal(pixels_of(copy), expected)


def test_a_knee_of_a_deep_turned_film_is_cut_out_at_the_crops_scale_with_its_side_and_box():
    pixels, frames = film()
    large = pixels.repeat(3, axis=0).repeat(3, axis=1).astype(np.uint16) * 16
    data = as_dicom(large[::-1].copy(), bits=12, PatientOrientation=["L", "H"])
    x1, y1, x2, y2 = (round(3 * edge) for edge in frames["L"])
    box = x1, len(large) - y2, x2, len(large) - y1
    case = Case({"image": data}, {"side": "L", "box": " ".join(map(str, box))})
    plain, _, squashed, *_ = perturbed(case, answer(box=box, side="L"), XRAY)
    assert 224 <= pixels_of(plain).shape[1] <= 1.4 * 224 + 1
    (original,) = prepare(case, XRAY.preprocess)
    for copy in (plain, squashed):
        (part,) = prepare(copy, XRAY.preprocess)
        assert part.fields["x2"] - part.fields["x1"] == pytest.approx(224, abs=1)
        assert np.corrcoef(part.array.ravel(), original.array.ravel())[0, 1] > 0.98


def test_an_exam_keeps_its_geometry_and_is_only_moved_blurred_and_sharpened():
    voxels = np.random.default_rng(0).normal(size=(80, 75, 12)).astype(np.float32)
    affine = np.array([[0, 0, 4, 9], [0.6, 0, 0, 9], [0, 0.5, 0, 9], [0, 0, 0, 1]])
    case = Case({"sagittal": Nifti1Image(voxels, affine).to_bytes()})
    settings = SimpleNamespace(task="mri", preprocess={"views": ["sagittal", "axial"]})
    original, plain, moved, blurred, sharpened = (
        read_exams(one, ["sagittal"])[0].view("sagittal").volume
        for one in [case, *perturbed(case, answer(), settings)]
    )
    assert np.array_equal(plain.voxels, window(original.voxels))
    assert np.allclose(plain.steps, original.steps)
    assert np.array_equal(moved.voxels[:, 1:, 1:], plain.voxels[:, :-1, :-1])
    assert blurred.voxels.std() < plain.voxels.std() < sharpened.voxels.std()


def test_the_shares_are_those_of_the_changed_files_and_a_refusal_counts_as_a_change(tmp_path):
    predictor, knees = load_predictor(STARTER), [crop(grade, grade) for grade in (0, 2, 4)]
    paths = [str(save(tmp_path / f"{n}.png", knee)) for n, knee in enumerate(knees)]
    cases = pd.DataFrame({"case": paths, "file_image": paths, "person": list("abc")})
    predict, calls = predictor.predict, []

    def refuses_tall_images(case):
        is_tall = len(pixels_of(case)) > 224
        calls.append(answers := [predictor.refuse("", "tall")] if is_tall else predict(case))
        return answers

    predictor.predict = refuses_tall_images
    steadiness = measure_steadiness(predictor, cases, 1)
    _, plain, *changed = (answers[0].prediction for answers in calls)
    assert steadiness.changed.to_numpy().tolist() == [[call != plain for call in changed]]
    metrics = steadiness.metrics()
    assert (metrics["changed_when_stretched"], metrics["refused_when_stretched"]) == (1, 1)
    assert (metrics["steadiness_cases"], metrics["refused_when_moved"]) == (1, 0)

    nothing = measure_steadiness(predictor, cases.assign(refusal="unreadable"), 40)
    assert (nothing.left_out, nothing.shares) == (3, {})
    assert judge_stability(nothing, Gate()).outcome == "warning"


def test_noise_in_40_cases_seldom_fails_a_model_at_the_limit_and_an_unsteady_one_fails():
    random, titles = np.random.default_rng(0), dict.fromkeys(PERTURBATIONS, "")

    def verdict(changed):
        changed = pd.DataFrame(changed, columns=list(titles))
        return judge_stability(Steadiness(changed, changed & False, titles), Gate())

    def fail_rate(share):
        # The knees that lie near a threshold are the same under each change.
        draws = (
            random.random((40, 6)) < 0.4 * (random.random((40, 1)) < share / 0.4)
            for _ in range(100)
        )
        return np.mean([not verdict(draw).passed for draw in draws])

    assert fail_rate(0.06) == 0
    assert fail_rate(0.1) <= 0.04
    assert fail_rate(0.3) >= 0.95
    one_change = verdict(np.outer(np.arange(40) < 16, np.eye(6)[1]) > 0)
    assert str(one_change).startswith("warning: 6.7% of its calls on 40 cases")
    assert "squashed 40%" in one_change.detail
