"""A champion from Python: what it takes, what it checks, and whose fault a failure is."""

import io
import json
import os
import shutil

import mlflow.pyfunc
import numpy as np
import pydicom
import pytest
from PIL import Image

import kneeml
from kneeml.errors import InternalError
from kneeml.pipeline.inbox import score_new
from kneeml.runtime.bundle import BUNDLE
from kneeml.workspace import Workspace
from tests.films import as_dicom
from tests.helpers import crop, encode, reseal, save

PACKAGE = "artifacts/models/knee-oa/package"


def test_an_image_in_any_form_gets_its_files_answer(lab, tmp_path):
    model, pixels = kneeml.load_model("knee-oa", lab), crop(grade=2)
    path = save(tmp_path / "a.png", pixels)
    dataset = pydicom.dcmread(io.BytesIO(as_dicom(pixels.astype(np.uint16), 12, "MONOCHROME2")))
    forms = [
        pixels,
        pixels / 255,
        np.dstack([pixels] * 3),
        encode(pixels),
        Image.open(path),
        dataset,
    ]
    answers = model.predict([path, *forms], tmp_path.glob("*.png"))
    assert list(answers["source"]) == [str(path), *"123456", str(path)]
    assert list(answers["probability"]) == pytest.approx([answers["probability"][0]] * 8, abs=2e-3)
    assert model.predict([]).empty
    for wrong, cause in ((np.zeros((5, 64, 64)), "not one image"), (None, "is no image")):
        with pytest.raises(kneeml.KneemlError, match=cause):
            model.predict(wrong)


def test_the_other_files_of_a_folder_are_counted(lab, tmp_path, caplog):
    for name in ("a.png", "b.pdf", "c/d.pdf", ".DS_Store"):
        save(tmp_path / name, crop() if name == "a.png" else "text")
    assert len(kneeml.load_model("knee-oa", lab).predict(tmp_path)) == 1
    assert "3 files are not part of a case, and are not used (2 .pdf, 1 system)" in caplog.text


@pytest.mark.parametrize("load", [kneeml.load_model, mlflow.pyfunc.load_model])
@pytest.mark.parametrize(
    ("change", "cause"), [({"test_views": 9}, "has changed"), ({"format": 9}, "newer format")]
)
def test_every_load_checks_the_id_and_the_format(lab, tmp_path, load, change, cause):
    package = shutil.copytree(lab / PACKAGE, tmp_path / "package")
    save(package / BUNDLE / ".DS_Store", "a file browser was here")
    load(str(package))
    path = package / BUNDLE / "settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(Exception, match=cause):
        load(str(package))


def test_the_models_own_fault_is_logged_and_tried_again(scratch_lab, monkeypatch, caplog):
    workspace, inbox = Workspace(scratch_lab), scratch_lab / "inbox"
    (package,) = scratch_lab.glob("store/mlflow/**/model")
    (code,) = package.glob("code/*/runtime/views.py")
    fault = "    import os; os.environ.get('BROKEN') and {}['Secret' + 'Name']\n"
    code.write_text(code.read_text().replace("    outputs = ", f"{fault}    outputs = "))
    reseal(package)
    os.utime(save(inbox / "a.png", crop()), (0, 0))

    monkeypatch.setenv("BROKEN", "1")
    assert list(kneeml.load_model("knee-oa", scratch_lab).predict(inbox)["status"]) == ["error"]
    with pytest.raises(InternalError, match="unexpected KeyError"):
        score_new(workspace, "knee-oa", inbox)
    assert "in run_views" in caplog.text
    assert "SecretName" not in caplog.text
    monkeypatch.delenv("BROKEN")
    assert "1 answers and 0 refusals" in score_new(workspace, "knee-oa", inbox).lines[0]
