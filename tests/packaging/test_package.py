"""What a package holds, and how one that carries older code answers."""

import json
import subprocess
import tempfile
from pathlib import Path

import mlflow.pyfunc
import pytest

from kneeml.packaging.package import write_package
from kneeml.prediction.packages import load_predictor
from kneeml.runtime.bundle import BUNDLE, ID_FILE
from kneeml.runtime.case import Case
from kneeml.runtime.hashing import hash_files
from kneeml.serving.code import FOLDERS, hash_code
from tests.helpers import save, snapshot
from tests.runtime.test_bundle import CASE, bundle, earned

RELEASE_2, ROOT = "e392ac5", Path(__file__).parents[2]


def test_a_package_holds_no_path_of_the_machine_and_answers_confidently(tmp_path, monkeypatch):
    (scratch := tmp_path / "Smith").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    write_package(earned(bundle(scratch / "b", 0.03), 0.9), package := scratch / "package")
    assert [name for name, content in snapshot(package).items() if b"Smith" in content] == []
    model = mlflow.pyfunc.load_model(package).unwrap_python_model()
    assert model.predictor.predict(CASE)[0].confident is True


def test_a_package_of_release_2_is_never_confident_and_still_refuses(tmp_path):
    command = ["git", "-C", ROOT, "archive", f"{RELEASE_2}:src/kneeml", *FOLDERS]
    if (archive := subprocess.run(command, capture_output=True)).returncode:
        pytest.skip("this checkout lacks the history")
    code = save(tmp_path / "code/kneeml_old/__init__.py", "").parent
    subprocess.run(["tar", "-x", "-C", code], input=archive.stdout, check=True)
    (tmp_path / BUNDLE.parent).mkdir()
    stored = (folder := bundle(tmp_path / BUNDLE, 0.03).folder) / "settings.json"
    values = json.loads(stored.read_text()) | {"format": 2, "code": hash_code(code)}
    del values["confidence"]
    stored.write_text(json.dumps(values))
    (folder / ID_FILE).write_text(hash_files(folder, without=ID_FILE))

    predictor = load_predictor(tmp_path)
    (answer,) = predictor.predict(CASE)
    assert answer.probability > 0.9
    assert answer.row(predictor.columns)["confident"] is False
    assert predictor.settings.confidence_note().startswith("No answer is confident")
    (refused,) = predictor.predict(Case(CASE.files, {"side": "both"}))
    assert (refused.status, refused.reason) == ("refused", "the side must be L or R")
