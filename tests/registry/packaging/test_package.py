"""What a package holds."""

import tempfile

import mlflow.pyfunc

from kneeml.registry.packaging.package import write_package
from tests.helpers import snapshot
from tests.runtime.test_bundle import CASE, bundle, earned


def test_a_package_holds_no_path_of_the_machine_and_answers_confidently(tmp_path, monkeypatch):
    (scratch := tmp_path / "Smith").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    write_package(earned(bundle(scratch / "b", 0.03), 0.9), package := scratch / "package")
    assert [name for name, content in snapshot(package).items() if b"Smith" in content] == []
    model = mlflow.pyfunc.load_model(package).unwrap_python_model()
    assert model.predictor.predict(CASE)[0].confident is True
