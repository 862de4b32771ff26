"""The same pipeline on shared services, by settings alone."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import optuna
import pytest
from distributed import Client
from mlflow import MlflowClient

from tests.end_to_end.services import dask, postgres, s3
from tests.end_to_end.shell import as_text, run, served, stages_run
from tests.helpers import crop, encode, set_params

pytestmark = pytest.mark.slow


def test_preprocessing_on_dask_gives_the_same_arrays(lab, scratch_lab, tmp_path):
    with dask(tmp_path) as address, Client(address) as client:
        client.wait_for_workers(2)
        client.get_task_stream()
        command = ["dvc", "repro", "--force", "--single-item", "preprocess"]
        run(scratch_lab, *command, KNEEML_DASK_ADDRESS=address)
        assert len({task["worker"] for task in client.get_task_stream()}) == 2
    for name in ("arrays.npy", "prepared.csv"):
        here, there = (top / "artifacts/datasets/drawn" / name for top in (lab, scratch_lab))
        assert here.read_bytes() == there.read_bytes()


def test_two_workers_and_two_ranks_on_postgres_and_s3_and_then_a_clone(scratch_lab, tmp_path):
    shutil.rmtree(scratch_lab / "store")
    (scratch_lab / "mlflow.db").unlink()
    changes = {"scale.devices": 2, "xray.recipe.train.batch_size": 16}
    changes |= {"xray.search.epochs": 2, "xray.search.fresh_seeds": 1, "xray.search.trials": 6}
    set_params(changes, scratch_lab / "params.yaml")
    with postgres("mlflow", "optuna") as (runs, studies), s3("lab") as (shared, bucket):
        shared |= {"MLFLOW_TRACKING_URI": runs, "KNEEML_OPTUNA_URL": studies}
        shared |= {"KNEEML_ARTIFACT_ROOT": "s3://lab/mlflow"}
        client = MlflowClient(runs, runs)
        optuna.storages.RDBStorage(studies)
        with ThreadPoolExecutor() as pool:
            worker = ["kneeml", "search", "knee-oa"]
            said = list(pool.map(lambda _: run(scratch_lab, *worker, **shared), range(2)))
        assert all("has its 6 trials" in text for text in said)
        study = optuna.load_study(study_name=None, storage=studies)
        assert len({trial.user_attrs["worker"][1] for trial in study.trials}) == 2

        output = run(scratch_lab, "dvc", "repro", **shared)
        assert "version 1 is champion" in output
        assert "Trial 0," not in output
        assert output.count("2 ranks") == 1
        version = client.get_model_version_by_alias("knee-oa", "champion")
        assert version.source.startswith("s3://lab/mlflow/")
        experiments = [client.get_experiment_by_name("knee-oa").experiment_id]
        assert len(client.search_runs(experiments, "tags.inputs != ''")) == 1
        assert len(client.search_runs(experiments, "run_name = 'search'")) == 1
        assert not (scratch_lab / "mlflow.db").exists()
        with served(tmp_path, "knee-oa", **shared) as post:
            assert post({"image": as_text(encode(crop()))})[0]["status"] == "ok"

        run(scratch_lab, "dvc", "remote", "add", "--default", "lab", "s3://lab/dvc")
        run(scratch_lab, "dvc", "push", **shared)
        assert any(bucket.objects.filter(Prefix="dvc/"))
        run(scratch_lab, "git", "add", "--all")
        run(scratch_lab, "git", "-c", "user.name=a", "-c", "user.email=a@a", "commit", "-m", "Run")
        run(tmp_path, "git", "clone", scratch_lab, clone := tmp_path / "clone")
        run(clone, "kneeml", "init", ".")
        run(clone, "dvc", "pull", **shared)

    output = run(clone, "dvc", "repro")
    assert stages_run(output) == {"check", "promote", "report"}
    metrics = json.loads((clone / "artifacts/models/knee-oa/metrics.json").read_text())
    assert metrics["model_id"] == version.tags["model_id"]
    assert "version 1 is champion" in output
