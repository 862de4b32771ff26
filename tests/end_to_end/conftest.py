import os
import shutil

import pytest
from filelock import FileLock

from kneeml.data.phantoms.crops import write_phantoms
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.workspace import Workspace
from tests.end_to_end.shell import run
from tests.helpers import save
from tests.stages import MODEL_STAGES, command, prepare_data, run_stages


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """A workspace of X-ray phantoms, as `dvc repro` leaves it. All workers share it, unchanged.

    Its stages run in this process, which takes half the time, and DVC is told of their outputs.
    """
    base = tmp_path_factory.getbasetemp()
    top = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "crops"
    with FileLock(f"{top}.lock"):
        if not (top / "done").exists():
            shutil.rmtree(top, ignore_errors=True)
            write_phantoms(top / "drawn", seed=0, count=250)
            save(top / "drawn" / PHANTOM_MARK, "")
            command(top, "init", "my lab")
            command(top / "my lab", "data", "add", "../drawn")
            reproduce(Workspace(top / "my lab"))
            save(top / "done", "")
    return top / "my lab"


def reproduce(workspace):
    prepare_data(workspace, "drawn")
    run_stages(workspace, "drawn", "validate")
    # Training notes the hashes that dvc.lock has for its data.
    run(workspace.root, "dvc", "commit", "--force", "--with-deps", "preprocess@drawn")
    run_stages(workspace, "knee-oa", *MODEL_STAGES)
    run(workspace.root, "dvc", "commit", "--force")


@pytest.fixture
def scratch_lab(lab, tmp_path):
    return shutil.copytree(lab, tmp_path / "copy", symlinks=True)
