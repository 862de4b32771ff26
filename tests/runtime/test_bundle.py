"""Bundles and the predictor, with networks that read an image's mean."""

import importlib.metadata
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from scipy.special import expit

from kneeml.errors import KneemlError
from kneeml.evaluation.confidence import fit_textures
from kneeml.prediction.packages import STARTER, settings_of
from kneeml.runtime.bundle import Bundle
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.case import Case, Prepared
from kneeml.runtime.confidence import Confidence, texture_of
from kneeml.runtime.hashing import TOP
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.settings import CalibratedTarget, Settings
from tests.films import as_dicom, film
from tests.helpers import crop, encode, save

NETWORK = """<ir_version: 9, opset_import: ["": 17]>
mean (uint8[N, 224, 224] images) => (float[N, 2] logits) <float[1, 2] weights = {{0, {slope}}}> {{
    pixels = Cast<to = 1>(images)
    means = ReduceMean<axes = [1, 2], keepdims = 1>(pixels)
    flat = Flatten(means)
    logits = MatMul(flat, weights)
}}"""
CASE = Case({"image": encode(crop())}, source="a knee")


def bundle(folder, *slopes):
    folder.mkdir()
    names = [f"network-{number}.onnx" for number in range(len(slopes))]
    for name, slope in zip(names, slopes, strict=True):
        onnx.save(onnx.parser.parse_model(NETWORK.format(slope=slope)), folder / name)
    classes, calibration = {"KL-0": [0], "KL-2": [2]}, Calibration(1.0, [0, 0], 0.5)
    settings = Settings(
        "xray",
        [CalibratedTarget("grade", classes, calibration=calibration)],
        {"size": 224},
        False,
        networks=names,
    )
    return Bundle.seal(folder, settings)


def test_several_networks_are_averaged_before_the_calibration(tmp_path):
    (answer,) = Predictor(bundle(tmp_path / "b", 0.01, 0.03)).predict(CASE)
    assert answer.probability == pytest.approx(expit(0.02 * answer.array.mean()), abs=1e-5)
    assert (answer.source, answer.prediction, answer.side) == ("a knee", "KL-2", "R")


def test_a_new_calibration_gets_a_new_id_and_leaves_the_old_bundle(tmp_path):
    old = bundle(tmp_path / "old", 0.01)
    strict = old.settings.recalibrated(replace(old.settings.target.calibration, threshold=0.99))
    new = Bundle.seal(shutil.copytree(old.folder, tmp_path / "new"), strict)
    first, second = (Predictor(Bundle.load(b.folder)).predict(CASE)[0] for b in (old, new))
    assert first.probability == second.probability
    assert (first.prediction, second.prediction) == ("KL-2", "KL-0")
    assert first.model_id == old.id != second.model_id


def test_each_further_target_is_answered_by_its_own_classes_and_calibration(tmp_path):
    text = NETWORK.format(slope=0.01).replace("logits) <", "logits, float[N, 3] logits_jsn) <")
    text = text.replace("> {\n", ", float[1, 3] more = {0, 0.01, 0}> {\n")
    network = onnx.parser.parse_model(text[:-1] + "logits_jsn = MatMul(flat, more) }")
    plain = bundle(tmp_path / "b", 0.01)
    onnx.save(network, plain.folder / "network-0.onnx")
    classes, calibration = (
        {"none": [0], "mild": [1], "worse": [2, 3]},
        Calibration(2, [0] * 3, None),
    )
    targets = [plain.settings.target, CalibratedTarget("jsn", classes, calibration=calibration)]
    Bundle.seal(plain.folder, replace(plain.settings, targets=targets))

    predictor = Predictor(Bundle.load(plain.folder))
    (answer,) = predictor.predict(CASE)
    row, odds = answer.row(predictor.columns), np.exp(0.02 * answer.array.mean())
    assert (row["prediction"], row["jsn_prediction"]) == ("KL-2", "mild")
    assert "jsn_threshold" not in row
    assert row["jsn_probability"] == pytest.approx(odds / (odds + 2), abs=1e-5)


def earned(old, threshold):
    """As if it had been shown on phantom crops."""
    predictor = Predictor(old)
    seen = [predictor.predict(Case({"image": encode(crop(n))}))[0].array for n in range(40)]
    textures = fit_textures(np.array(list(map(texture_of, seen))), np.arange(40).astype(str))[0]
    confidence = Confidence(threshold, 40, 40, 40, textures)
    Bundle.seal(old.folder, replace(old.settings, confidence=confidence))
    return Bundle.load(old.folder)


def test_confident_needs_evidence_a_high_probability_and_a_like_input(tmp_path):
    def is_confident(model, case=CASE):
        (answer,) = Predictor(model).predict(case)
        assert answer.probability > 0.9
        return answer.confident

    plain = bundle(tmp_path / "b", 0.03)
    assert is_confident(plain) is False
    shown = earned(plain, 0.9)
    assert is_confident(shown) is True
    grainy = (crop() + np.random.default_rng(0).normal(0, 12, crop().shape)).clip(0, 255)
    assert is_confident(shown, Case({"image": encode(grainy.astype(np.uint8))})) is False
    assert shown.settings.recalibrated(shown.settings.target.calibration).confidence is None
    higher = replace(shown.settings, confidence=replace(shown.settings.confidence, threshold=0.999))
    assert is_confident(Bundle.seal(shown.folder, higher)) is False


def test_what_may_mislead_the_network_is_never_confident(tmp_path):
    predictor = Predictor(earned(bundle(tmp_path / "b", 0.03), 0.9))
    array = predictor.predict(CASE)[0].array
    parts = [Prepared(array), Prepared(array, needs_reader=True)]
    predictor.preprocessor = SimpleNamespace(prepare=lambda *_: parts)
    assert [answer.confident for answer in predictor.predict(CASE)] == [True, False]


def test_the_starter_is_never_confident_and_says_how_to_earn_it():
    assert (settings := settings_of(STARTER)).confidence is None
    assert "kneeml adapt" in settings.confidence_note()


@pytest.mark.parametrize("name", ["network-0.onnx", "settings.json", "model_id.txt", "another"])
def test_a_change_to_any_file_is_refused(tmp_path, name):
    with (bundle(tmp_path / "b", 0.01).folder / name).open("ab") as file:
        file.write(b" ")
    with pytest.raises(KneemlError, match="has changed"):
        Bundle.load(tmp_path / "b")


def test_an_answer_keeps_its_sources_uids_box_and_spacing(tmp_path):
    pixels, frames = film()
    tags = {"StudyInstanceUID": "1.2.3", "PixelSpacing": [0.4, 0.4]}
    case = Case({"image": as_dicom(pixels.astype(np.uint16) * 16, 12, **tags)})
    for answer in Predictor(bundle(tmp_path / "b", 0.01)).predict(case):
        assert (answer.uids["StudyInstanceUID"], answer.spacing) == ("1.2.3", (0.4, 0.4))
        assert answer.box == pytest.approx(frames[answer.side], abs=0.15 * frames["R"].width)


def test_the_runtime_answers_by_itself_where_there_is_no_kneeml_torch_or_mlflow(tmp_path):
    # An environment that holds the runtime's libraries, and nothing else.
    (site := tmp_path / "site").mkdir()
    for name in ("numpy", "onnxruntime", "pillow", "pydicom", "pylibjpeg-openjpeg"):
        library = importlib.metadata.distribution(name)
        for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(library.locate_file(top))
    for name in ("core", "runtime"):
        shutil.copytree(TOP / name, site / "knees" / name)
    program = """
import importlib.util, json, sys
from pathlib import Path
sys.path.append("site")
assert not any(map(importlib.util.find_spec, ["kneeml", "torch", "mlflow", "pandas", "pydantic"]))
from knees.runtime.bundle import Bundle
from knees.runtime.case import Case
from knees.runtime.predictor import Predictor
predictor = Predictor(Bundle.load(Path("b")))
(answer,) = predictor.predict(Case({"image": Path("a.png").read_bytes()}, source="a knee"))
print(json.dumps(answer.row(predictor.columns)))
"""
    predictor = Predictor(bundle(tmp_path / "b", 0.01))
    save(tmp_path / "a.png", CASE.files["image"])
    said = subprocess.check_output([sys.executable, "-I", "-S", "-c", program], cwd=tmp_path)
    assert json.loads(said) == predictor.predict(CASE)[0].row(predictor.columns)
