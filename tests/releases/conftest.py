"""What each release stored, made by its own code from git, and kept in pytest's cache."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

import kneeml
from tests.end_to_end.shell import run
from tests.warm import SITE

RELEASES = {1: ("f6e7890", "kneeml.cli.main"), 2: ("e392ac5", "kneeml.apps.cli.main")}
"""Each one's commit, and the module of its command."""
HERE = Path(__file__).parent
ROOT = HERE.parents[1]


@pytest.fixture(scope="module")
def stored(request, pytestconfig, tmp_path_factory, prefect):
    """A copy, as it is once pip has put this release in the place of the module's `RELEASE`."""
    release = request.module.RELEASE
    script = HERE / f"make_release{release}.py"
    inputs = [script, HERE / "program.py", ROOT / "constraints.txt"]
    key = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()[:12]
    made = pytestconfig.cache.mkdir(f"release{release}") / key
    with FileLock(f"{made}.lock"):
        if not (made / "done").exists():
            shutil.rmtree(made, ignore_errors=True)
            unpack(release, made / "code")
            getattr(request.module, "write_inputs", Path.mkdir)(made / "stored")
            settings = old_code(made / "code") | prefect
            run(made, sys.executable, script, made / "stored", **settings)
            (made / "done").touch()
    top = shutil.copytree(made / "stored", tmp_path_factory.mktemp("release") / "stored", True)
    (top / "lab/src/kneeml").unlink()
    (top / "lab/src/kneeml").symlink_to(Path(kneeml.__file__).parent)
    return top


def unpack(release, folder):
    commit, module = RELEASES[release]
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, "These tests need the history: run `git fetch --unshallow`."
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    # It stands in for that release's install, whose command and plugin may name other modules.
    info = folder / f"src/kneeml-0.{release}.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: kneeml\nVersion: 0.{release}.0\n")
    command = folder / "bin/kneeml"
    command.parent.mkdir()
    command.write_text(f"#!{sys.executable}\nfrom {module} import main\nmain()\n")
    command.chmod(0o755)


def old_code(folder):
    path = f"{folder}/bin:{Path(sys.executable).parent}:/usr/bin:/bin"
    return {"PYTHONPATH": f"{folder}/src:{SITE}", "PATH": path}
