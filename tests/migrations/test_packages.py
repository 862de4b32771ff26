"""Packages that carry the code of an earlier release, which comes from git."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kneeml.errors import KneemlError
from kneeml.prediction.packages import load_predictor
from kneeml.runtime.bundle import BUNDLE, ID_FILE
from kneeml.runtime.case import Case
from kneeml.runtime.hashing import hash_code, hash_files
from kneeml.runtime.settings import Settings
from tests.helpers import save
from tests.runtime.test_bundle import CASE, bundle

RELEASE_1, RELEASE_2, ROOT = "f6e7890", "e392ac5", Path(__file__).parents[2]


def unpack_code(commit, parts, package):
    command = ["git", "-C", ROOT, "archive", f"{commit}:src/kneeml", *parts]
    if (archive := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip("this checkout lacks the history")
    code = save(package / "code/kneeml_old/__init__.py", "").parent
    subprocess.run(["tar", "-x", "-C", code], input=archive.stdout, check=True)
    return code


def write_bundle(package, changes, *hashed_too):
    (package / BUNDLE.parent).mkdir()
    stored = (folder := bundle(package / BUNDLE, 0.03).folder) / "settings.json"
    values = json.loads(stored.read_text()) | changes
    (target,) = values.pop("targets")
    values |= {"label": target["name"], "classes": target["classes"], **target["calibration"]}
    del values["confidence"]
    stored.write_text(json.dumps(values))
    (folder / ID_FILE).write_text(hash_files(folder, *hashed_too, without=ID_FILE))


def test_a_package_of_release_1_has_its_servers_columns_and_an_id_that_covers_its_code(tmp_path):
    parts = ["case.py", "errors.py", "imaging", "serving", "xray/__init__.py", "xray/inference"]
    for path in unpack_code(RELEASE_1, parts, tmp_path).rglob("*.py"):
        path.write_bytes(re.sub(rb"\bfrom kneeml\b", b"from kneeml_old", path.read_bytes()))
    entry = save(tmp_path / "entry.py", "")
    changes = {"format": 1, "preprocess": {"size": 224, "detector": None}}
    write_bundle(tmp_path, changes, tmp_path / "code", entry)

    predictor = load_predictor(tmp_path)
    assert " ".join(predictor.columns) == (
        "source status reason prediction probability threshold warnings phantom model_id knows "
        "side x1 y1 x2 y2"
    )
    assert predictor.predict(CASE)[0].probability > 0.9
    assert predictor.predict(Case({"image": b"hello"}))[0].status == "refused"
    save(entry, "changed")
    with pytest.raises(KneemlError, match="has changed"):
        load_predictor(tmp_path)


def test_a_package_of_release_2_is_never_confident_and_still_refuses(tmp_path):
    code = unpack_code(RELEASE_2, ["runtime", "serving"], tmp_path)
    write_bundle(tmp_path, {"format": 2, "code": hash_code(code)})

    predictor = load_predictor(tmp_path)
    (answer,) = predictor.predict(CASE)
    assert answer.probability > 0.9
    assert answer.row(predictor.columns)["confident"] is False
    assert predictor.settings.confidence_note().startswith("No answer is confident")
    (refused,) = predictor.predict(Case(CASE.files, {"side": "both"}))
    assert (refused.status, refused.reason) == ("refused", "the side must be L or R")


def test_release_2s_further_labels_reach_a_row_and_its_doubts_of_the_side_have_codes(tmp_path):
    code = unpack_code(RELEASE_2, ["runtime", "serving"], tmp_path)
    write_bundle(tmp_path, {"format": 2, "code": hash_code(code)})
    predictor = load_predictor(tmp_path)
    old = predictor._packaged.refuse("", "")
    finding = sys.modules[type(old).__module__].Finding("tear", 0.75, 0.5)
    changes = {"also": {"acl": finding}, "warnings": ("the side is hard to read from the image",)}
    answer = predictor._as_today(vars(old) | changes)
    assert answer.row(["acl_probability"]) == {"acl_probability": 0.75}
    assert "side_unclear" in answer.codes


def test_the_further_labels_of_format_2_are_further_targets(tmp_path):
    calibration = {"scale": 1.0, "biases": [0, 0], "threshold": 0.5}
    also = {"abnormal": calibration | {"threshold": 0.25}}
    write_bundle(tmp_path, {"format": 2, "also": also})
    main, further = Settings.load(tmp_path / BUNDLE).targets
    assert (main.knows, main.calibration.threshold) == ("grade 0 or 2", 0.5)
    assert (further.class_names, further.calibration.threshold) == (["normal", "abnormal"], 0.25)
