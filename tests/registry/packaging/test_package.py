"""What a package holds."""

import tempfile
from base64 import b64encode

import mlflow.pyfunc
import pandas as pd

from kneeml.registry.packaging.package import write_package
from tests.helpers import snapshot
from tests.runtime.test_bundle import CASE, bundle, earned
from tests.runtime.test_table import dicom


def test_a_package_holds_no_path_of_the_machine_and_answers_confidently(tmp_path, monkeypatch):
    (scratch := tmp_path / "Smith").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    write_package(earned(bundle(scratch / "b", 0.03), 0.9), package := scratch / "package")
    assert [name for name, content in snapshot(package).items() if b"Smith" in content] == []
    model = mlflow.pyfunc.load_model(package).unwrap_python_model()
    assert model.predictor.predict(CASE)[0].confident is True


def test_a_served_package_compares_the_rows_of_a_request_and_logs_no_id(tmp_path, caplog):
    write_package(bundle(tmp_path / "b", 0.03), package := tmp_path / "package")
    model = mlflow.pyfunc.load_model(package)
    images = [b64encode(dicom(time=time)).decode() for time in ("09", "10")]
    rows = model.predict(pd.DataFrame({"image": [*images, "no base64!"]}))
    assert list(rows.columns) == model.metadata.get_output_schema().input_names()
    assert list(rows["person"]) == ["007a", "007a", None]
    assert list(rows["use"]) == [False, True, False]
    assert "007a" not in caplog.text
