"""Real kills, and a disk that takes no more."""

import shutil
import sqlite3
import sys
from contextlib import closing

import pytest
from ruamel.yaml import YAML

from kneeml.prediction.packages import is_intact, stated_id
from tests.end_to_end.shell import run, started, store, until

pytestmark = pytest.mark.slow
PACKAGE = "artifacts/models/knee-oa/package"


def count(folder, table):
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        return database.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_a_run_that_is_killed_three_times_ends_as_an_unbroken_one(lab, scratch_lab, tmp_path):
    for folder in ("store", "artifacts/models", ".dvc/cache/runs"):
        shutil.rmtree(scratch_lab / folder)
    (scratch_lab / "mlflow.db").unlink()
    lock = YAML().load(scratch_lab / "dvc.lock")
    lock["stages"] = {name: s for name, s in lock["stages"].items() if "@knee-oa" not in name}
    YAML().dump(lock, scratch_lab / "dvc.lock")
    log = tmp_path / "log"

    def kill_when(condition):
        with log.open("a") as file, started(scratch_lab, "dvc", "repro", output=file) as dvc:
            try:
                until(condition, dvc, pause=0.05)
            finally:
                print(log.read_text())  # pytest shows it after a failure.

    kill_when(lambda: "Trial 1," in log.read_text())
    kill_when(lambda: any(scratch_lab.glob("store/checkpoints/*/*.ckpt")))
    kill_when(lambda: "'promote@" in log.read_text() and count(scratch_lab, "model_versions"))
    assert "Resuming after epoch" in log.read_text()
    assert log.read_text().count("Trial 0,") == 1
    assert count(scratch_lab, "registered_model_aliases") == 0

    assert "version 1 is champion" in run(scratch_lab, "dvc", "repro")
    assert stated_id(scratch_lab / PACKAGE) == stated_id(lab / PACKAGE)
    client = store(scratch_lab)
    runs = client.search_runs([client.get_experiment_by_name("knee-oa").experiment_id])
    assert "RUNNING" not in {logged.info.status for logged in runs}
    run_id = client.get_model_version("knee-oa", 1).run_id
    assert [point.step for point in client.get_metric_history(run_id, "val_auc")] == [*range(1, 13)]


def test_a_full_disk_leaves_the_old_outputs_whole(scratch_lab, prefect):
    arrays = scratch_lab / "artifacts/datasets/drawn/arrays.npy"
    before, size = arrays.read_bytes(), (scratch_lab / PACKAGE).with_name("weights.safetensors")
    # No file may grow past this, which fails writes as a full disk does.
    limit = ["prlimit", f"--fsize={size.stat().st_size // 2}", sys.executable, "-m"]
    output = run(scratch_lab, *limit, "kneeml.pipeline", "package", "knee-oa", succeeds=False)
    assert "Make room" in output
    assert is_intact(scratch_lab / PACKAGE)
    limit[1] = f"--fsize={len(before) - 1}"
    output = run(scratch_lab, *limit, "flows.preprocess", "drawn", succeeds=False, **prefect)
    assert "Make room" in output
    assert arrays.read_bytes() == before
    assert not list(scratch_lab.glob("artifacts/**/.*.draft"))
