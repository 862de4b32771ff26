"""What release 1 stored, made by its own code from git, and kept in pytest's cache."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

import kneeml
from tests.end_to_end.shell import run

RELEASE_1 = "f6e7890"
HERE = Path(__file__).parent
ROOT = HERE.parents[1]


@pytest.fixture(scope="session")
def made_by_release_1(pytestconfig):
    inputs = [HERE / "make.py", HERE / "program.py", ROOT / "constraints.txt"]
    key = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()[:12]
    top = pytestconfig.cache.mkdir("release1") / key
    with FileLock(f"{top}.lock"):
        if not (top / "stored/expected.json").exists():
            shutil.rmtree(top, ignore_errors=True)
            unpack_release_1(top / "code")
            run(top, sys.executable, HERE / "make.py", top / "stored", **old_code(top / "code"))
    return top


@pytest.fixture(scope="module")
def stored(made_by_release_1, tmp_path_factory):
    """A copy, as it is once pip has put this release in the place of release 1."""
    top = tmp_path_factory.mktemp("release1") / "stored"
    shutil.copytree(made_by_release_1 / "stored", top, symlinks=True)
    (top / "lab/src/kneeml").unlink()
    (top / "lab/src/kneeml").symlink_to(Path(kneeml.__file__).parent)
    return top


def unpack_release_1(folder):
    archive = subprocess.run(["git", "archive", RELEASE_1], cwd=ROOT, capture_output=True)
    assert archive.returncode == 0, "These tests need the history: run `git fetch --unshallow`."
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    # It stands in for release 1's install, whose command and plugin name other modules.
    info = folder / "src/kneeml-0.1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: kneeml\nVersion: 0.1.0\n")
    command = folder / "bin/kneeml"
    command.parent.mkdir()
    command.write_text(f"#!{sys.executable}\nfrom kneeml.cli.main import main\nmain()\n")
    command.chmod(0o755)


def old_code(folder):
    path = f"{folder}/bin:{Path(sys.executable).parent}:/usr/bin:/bin"
    return {"PYTHONPATH": str(folder / "src"), "PATH": path}
