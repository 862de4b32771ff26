"""MRNet's layout to a served champion."""

import numpy as np
import pandas as pd
import pytest

from kneeml.data.source import PHANTOM_MARK
from kneeml.mri.data.anatomy import draw_knee
from kneeml.mri.data.phantom import write_phantoms
from tests.end_to_end.shell import as_text, run, served
from tests.helpers import save
from tests.mri.scanner import PLANES, as_nifti, as_npy, as_slices, as_study, displayed, zipped

KNEE = draw_knee(True, False, False, np.random.default_rng(0)) * 15


def test_one_knee_in_every_form_gets_one_answer_offline_and_served(tmp_path):
    write_phantoms(tmp_path / "drawn", seed=0, count=220, size=64)
    save(tmp_path / "drawn" / PHANTOM_MARK, "")
    lab = tmp_path / "lab"
    run(tmp_path, "kneeml", "init", lab)
    run(lab, "kneeml", "data", "add", "../drawn", "--link")
    output = run(lab, "dvc", "repro")
    assert "knee-acl version 1 is champion" in output
    assert output.count("Skipping xray") == 1
    sheet = lab / "artifacts/datasets/drawn/contact_sheet/1.html"
    assert sheet.read_text().count("<img") == 220

    npy = {plane: as_npy(displayed(KNEE, plane)) for plane in PLANES}
    forms = [
        npy,
        {plane: as_nifti(KNEE, plane) for plane in PLANES},
        {plane: zipped(as_slices(KNEE, plane)) for plane in PLANES},
        {"study": zipped(as_study(KNEE))},
        {"axial": npy["axial"], "sagittal": npy["sagittal"]},
        {"axial": b"hello"},
    ]
    with served(lab, "knee-acl") as post:
        answers = pd.DataFrame(post(*({k: as_text(v) for k, v in f.items()} for f in forms)))
    assert list(answers["status"]) == ["ok"] * 5 + ["refused"]
    assert answers["probability"][:4].nunique() == 1
    assert list(answers.filter(like="weight_")[:5].sum(axis=1)) == pytest.approx([1] * 5)
    assert list(answers["warnings"].str.contains("from NPY")[:3]) == [False, True, True]
    assert "coronal view is missing" in answers["warnings"][4]
    assert answers["weight_coronal"][4] == 0

    for plane, data in npy.items():
        save(tmp_path / "exam" / f"{plane}.npy", data)
    run(lab, "kneeml", "predict", "knee-acl", "../exam", "../drawn", "-o", "out.csv")
    offline = pd.read_csv(lab / "out.csv")
    assert len(offline) == 221
    assert offline["probability"][0] == pytest.approx(answers["probability"][0])
