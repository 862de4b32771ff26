import os
import shutil

import pytest
from filelock import FileLock

from kneeml.data.phantoms.crops import write_phantoms
from kneeml.data.readers.source import PHANTOM_MARK
from tests.end_to_end.shell import run
from tests.helpers import save


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """A workspace of X-ray phantoms after `dvc repro`. All workers share it, so none changes it."""
    base = tmp_path_factory.getbasetemp()
    top = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "crops"
    with FileLock(f"{top}.lock"):
        if not (top / "done").exists():
            shutil.rmtree(top, ignore_errors=True)
            write_phantoms(top / "drawn", seed=0, count=250)
            save(top / "drawn" / PHANTOM_MARK, "")
            run(top, "kneeml", "init", "my lab")
            run(top / "my lab", "kneeml", "data", "add", "../drawn")
            run(top / "my lab", "dvc", "repro")
            save(top / "done", "")
    return top / "my lab"


@pytest.fixture
def scratch_lab(lab, tmp_path):
    return shutil.copytree(lab, tmp_path / "copy", symlinks=True)
