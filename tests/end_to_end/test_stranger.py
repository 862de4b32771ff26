"""From an install and nothing else to both champions, served. All here starts cold."""

import os
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch

from kneeml.data.phantoms.mri_anatomy import draw_knee
from tests.end_to_end.shell import (
    INSTALL,
    INSTALLED,
    as_text,
    attempts_to_reach_out,
    run,
    run_sealed,
    served,
)
from tests.helpers import crop, encode, save, set_params
from tests.scanner import PLANES, as_nifti, as_npy, as_slices, as_study, displayed, zipped

pytestmark = pytest.mark.slow
KNEE = draw_knee(True, False, False, np.random.default_rng(0)) * 15


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """What `make run` leaves, with the installed kneeml in place of its own environment."""
    run(top := tmp_path_factory.mktemp("stranger"), "kneeml", "init", "study", **INSTALLED)
    # The hub's cache, as a first download leaves it.
    save(top / "hub/models--our--vit/refs/main", "0" * 40)
    torch.manual_seed(0)
    weights = safetensors.torch.save(timm.create_model("test_vit").state_dict())
    save(top / "hub/models--our--vit/snapshots" / ("0" * 40) / "model.safetensors", weights)
    changes = {"xray.search.trials": 0, "mri.search.trials": 1, "mri.search.epochs": 1}
    set_params(changes | {"xray.recipe.network.weights": "our/vit"}, top / "study/params.yaml")
    make = ["make", "-f", Path(__file__).parents[2] / "Makefile", "--old-file=install"]
    settings = INSTALLED | {"HF_HUB_CACHE": str(top / "hub")}
    save(top / "said", run_sealed(top / "study", *make, f"VENV={INSTALL}", "run", **settings))
    return top / "study"


def test_make_run_ends_with_two_champions_within_two_screens(study):
    said = study.with_name("said").read_text()
    assert said.count("champion is version 1") == 2
    assert sum(len(line) // 120 + 1 for line in said.splitlines()) <= 60


def test_with_its_weights_cached_the_pipeline_never_reaches_out(study):
    assert attempts_to_reach_out(study.with_name("said").read_text()) == [0]
    # The count works: inside the namespace, this datagram to a closed port of loopback is one.
    knock = "from socket import *; socket(type=SOCK_DGRAM).sendto(b'', ('127.0.0.1', 9))"
    assert attempts_to_reach_out(run_sealed(study, "python", "-c", knock)) == [1]


def test_the_install_runs_its_own_code_and_serves_a_knee(study):
    is_apart = "KNEEML_TEST_INSTALL" in os.environ
    assert (study / "src/kneeml").resolve().is_relative_to(INSTALL) == is_apart
    assert run(study, "kneeml", "--version", **INSTALLED).strip() == version("kneeml")
    with served(study, "knee-oa", **INSTALLED) as post:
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
    with served(study, "knee-acl", **INSTALLED) as post:
        answers = pd.DataFrame(post(*({k: as_text(v) for k, v in f.items()} for f in forms)))
    assert list(answers["status"]) == ["ok"] * 5 + ["refused"]
    assert np.ptp(answers["probability"][:4]) < 1e-3
    assert list(answers.filter(like="weight_")[:5].sum(axis=1)) == pytest.approx([1] * 5)
    assert list(answers["warnings"].str.contains("from NPY")[:3]) == [False, True, True]
    assert "coronal view is missing" in answers["warnings"][4]
    assert answers["weight_coronal"][4] == 0

    for plane, data in npy.items():
        save(tmp_path / "exam" / f"{plane}.npy", data)
    paths = tmp_path / "exam", "data/mri-phantoms"
    run(study, "kneeml", "predict", "knee-acl", *paths, "-o", "out.csv", **INSTALLED)
    offline = pd.read_csv(study / "out.csv")
    assert len(offline) == 301
    assert offline["probability"][0] == pytest.approx(answers["probability"][0], abs=1e-4)
