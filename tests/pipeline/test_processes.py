"""Following `dvc repro`, on a pipeline of two small stages."""

import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from kneeml.errors import KneemlError
from kneeml.pipeline.processes import run_briefly, started
from tests.end_to_end.shell import run, until
from tests.helpers import save

STAGE = """
import sys
from kneeml.errors import KneemlError
from kneeml.pipeline.exits import as_stage
with as_stage():
    print("Left out: JaneDoe.dcm")
    print("Running stage 'other':")
    if sys.argv[1:]:
        raise KneemlError("JohnDoe.dcm is damaged")
    print("Indexed 3 cases.")
"""
PIPELINE = """stages:
  index: {cmd: python stage.py && touch a, outs: [a]}
  validate: {cmd: python stage.py fail, deps: [a]}
"""


@pytest.fixture
def failing(workspace):
    run(workspace.root, "dvc", "init", "--no-scm")
    save(workspace.root / "stage.py", STAGE)
    save(workspace.root / "dvc.yaml", PIPELINE)
    return workspace


def test_each_stage_is_summed_up_by_its_own_last_line(failing, capfd):
    with pytest.raises(KneemlError, match=r"stopped.*repro\.log"):
        run_briefly(failing)
    printed = capfd.readouterr()
    assert printed.out == f"{'index':<25} Indexed 3 cases.\n"
    assert "JohnDoe.dcm is damaged" in printed.err
    assert "JaneDoe" in (failing.store / "logs/repro.log").read_text()


@pytest.mark.slow
def test_prefect_sees_each_stage_and_no_file_name(failing):
    shutil.copytree(Path(__file__).parents[2] / "flows", failing.root / "flows")
    code = "from flows.pipeline import retrain; print(retrain(return_state=True))"
    settings = {"PREFECT_LOGGING_LEVEL": "INFO"}
    said = run(failing.root, sys.executable, "-c", code, **settings)
    assert "\nFailed('The pipeline stopped" in f"\n{said}"
    with closing(sqlite3.connect(failing.store / "prefect/prefect.db")) as database:
        stored = "".join(database.iterdump()).replace("\\", "")  # Markdown's escapes.
        flow_states = database.execute("SELECT state_name FROM flow_run").fetchall()
    assert flow_states == [("Failed",)]
    assert "Retraining failed" in stored
    assert "Ran: index, validate" in stored
    assert "Indexed 3 cases." in stored
    assert "Doe" not in stored
    assert "JohnDoe.dcm is damaged" in (failing.store / "logs/repro.log").read_text()


def test_a_process_ends_with_its_block_and_so_do_its_children(workspace):
    save(workspace.root / "sleeper.py", "import subprocess; subprocess.run(['sleep', '300'])")
    with started(workspace, ["sleeper"], {}) as process:
        (child,) = until(process.children, process, pause=0.05)
    assert not process.is_running()
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
