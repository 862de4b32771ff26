import subprocess
import sys

import pytest

from tests.helpers import save

PROGRAM = """
import sys
from kneeml.cli import main
from kneeml.workspace import Workspace
def broken(_): return {}["Secret" + "Name"]
Workspace.params = broken
main.main()
"""


@pytest.mark.parametrize("flags", [[], ["--verbose"]])
def test_an_internal_error_is_logged_without_its_values_and_told_apart(workspace, flags):
    (workspace.root / "store").mkdir()
    command = [sys.executable, save(workspace.root / "program.py", PROGRAM), "data", "list", *flags]
    done = subprocess.run(command, cwd=workspace.root, capture_output=True, text=True)
    log = (workspace.root / "store/logs/errors.log").read_text()
    assert done.returncode == 70
    assert "Internal error: unexpected KeyError" in done.stderr
    assert "in broken" in log
    assert ("in broken" in done.stderr) == bool(flags)
    assert "SecretName" not in log + done.stderr


def test_a_folder_named_dl_does_no_harm(tmp_path):
    (tmp_path / "dl").mkdir()
    code = "import kneeml, pydicom, gdcm, dl; print(dl.__name__, gdcm.Reader.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"dl Reader\n"
