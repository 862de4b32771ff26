"""Training runs in MLflow."""

import json
import time

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param

from kneeml.registry.record import RunRecord
from kneeml.registry.store import experiment_id


def start_run(client: MlflowClient, record: RunRecord) -> str:
    run = client.create_run(experiment_id(client, record.model), tags=record.tags)
    run_id: str = run.info.run_id
    client.log_batch(run_id, params=[Param(*item) for item in record.params.items()])
    name = record.params["model.dataset"]
    source = json.dumps({"uri": record.tags["data_path"]})
    data = Dataset(name, record.tags["data_hash"], "local", source)
    client.log_inputs(run_id, [DatasetInput(data)])
    return run_id


def end_killed_runs(client: MlflowClient, record: RunRecord) -> None:
    """A run of the same inputs that still counts as running was killed."""
    query = f"status = 'RUNNING' and tags.inputs = '{record.tags['inputs']}'"
    for run in client.search_runs([experiment_id(client, record.model)], query):
        client.set_terminated(run.info.run_id, "KILLED")


def log_scores(client: MlflowClient, run_id: str, epoch: int, scores: dict[str, float]) -> None:
    now = int(time.time() * 1000)
    client.log_batch(run_id, [Metric(key, value, now, epoch) for key, value in scores.items()])


def finish_run(client: MlflowClient, run_id: str, record: RunRecord) -> None:
    best = {f"best_{key}": value for key, value in record.history[record.best_epoch - 1].items()}
    log_scores(client, run_id, 0, best | {"best_epoch": record.best_epoch})
    client.set_tag(run_id, "hardware", record.tags["hardware"])
    client.set_tag(run_id, "trained_as", record.run_id)
    client.set_terminated(run_id)


def find_run(client: MlflowClient, record: RunRecord) -> str:
    """The record's run. After `dvc pull` or a lost store, it is made again from the record."""
    experiment = experiment_id(client, record.model)
    if runs := client.search_runs([experiment], f"tags.trained_as = '{record.run_id}'"):
        return str(runs[0].info.run_id)
    run_id = start_run(client, record)
    for epoch, scores in enumerate(record.history, start=1):
        log_scores(client, run_id, epoch, scores)
    finish_run(client, run_id, record)
    return run_id
