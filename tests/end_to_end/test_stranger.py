"""From an install and nothing else to both champions, served."""

import os
import sys
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest

from kneeml.data.phantoms.mri_anatomy import draw_knee
from tests.end_to_end.shell import as_text, run, served
from tests.helpers import crop, encode, save, set_params
from tests.scanner import PLANES, as_nifti, as_npy, as_slices, as_study, displayed, zipped

KNEE = draw_knee(True, False, False, np.random.default_rng(0)) * 15
# .ci/run installs a wheel into an environment of its own, with no extras.
INSTALL = os.environ.get("KNEEML_TEST_INSTALL", sys.prefix)
THERE = {"PATH": f"{INSTALL}/bin:{os.defpath}"}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    run(top := tmp_path_factory.mktemp("stranger"), "kneeml", "init", "study", **THERE)
    run(top / "study", "kneeml", "data", "demo", **THERE)
    changes = {"xray.search.trials": 0, "mri.search.trials": 1, "mri.search.epochs": 1}
    set_params(changes, top / "study/params.yaml")
    assert run(top / "study", "dvc", "repro", **THERE).count("version 1 is champion") == 2
    return top / "study"


def test_the_install_runs_its_own_code_and_serves_a_knee(study):
    is_apart = "KNEEML_TEST_INSTALL" in os.environ
    assert (study / "src/kneeml").resolve().is_relative_to(INSTALL) == is_apart
    assert run(study, "kneeml", "--version", **THERE).strip() == version("kneeml")
    with served(study, "knee-oa", **THERE) as post:
        answers = post(*({"image": as_text(encode(crop(grade=grade)))} for grade in (0, 2)))
    assert answers[0]["probability"] < answers[1]["probability"]


def test_one_exam_in_every_form_gets_one_answer_offline_and_served(study, tmp_path):
    sheet = study / "artifacts/datasets/mri-phantoms/contact_sheet/1.html"
    assert sheet.read_text().count("<img") == 300
    npy = {plane: as_npy(displayed(KNEE, plane)) for plane in PLANES}
    forms = [
        npy,
        {plane: as_nifti(KNEE, plane) for plane in PLANES},
        {plane: zipped(as_slices(KNEE, plane)) for plane in PLANES},
        {"study": zipped(as_study(KNEE))},
        {"axial": npy["axial"], "sagittal": npy["sagittal"]},
        {"axial": b"hello"},
    ]
    with served(study, "knee-acl", **THERE) as post:
        answers = pd.DataFrame(post(*({k: as_text(v) for k, v in f.items()} for f in forms)))
    assert list(answers["status"]) == ["ok"] * 5 + ["refused"]
    assert answers["probability"][:4].nunique() == 1
    assert list(answers.filter(like="weight_")[:5].sum(axis=1)) == pytest.approx([1] * 5)
    assert list(answers["warnings"].str.contains("from NPY")[:3]) == [False, True, True]
    assert "coronal view is missing" in answers["warnings"][4]
    assert answers["weight_coronal"][4] == 0

    for plane, data in npy.items():
        save(tmp_path / "exam" / f"{plane}.npy", data)
    paths = tmp_path / "exam", "data/mri-phantoms"
    run(study, "kneeml", "predict", "knee-acl", *paths, "-o", "out.csv", **THERE)
    offline = pd.read_csv(study / "out.csv")
    assert len(offline) == 301
    assert offline["probability"][0] == pytest.approx(answers["probability"][0])
