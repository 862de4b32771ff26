"""Training runs in MLflow."""

import json
import time
from pathlib import Path

from bs4 import BeautifulSoup
from mlflow.entities import Dataset, DatasetInput, Metric, Param

from kneeml.registry.lineage import SEVERAL, figure_prefix
from kneeml.registry.store import Store, experiment_id
from kneeml.training.record import RunRecord

NOTICE = "This copy leaves out all that could show a patient. The whole page stays with the data."


def start_run(store: Store, record: RunRecord) -> str:
    name = f"{record.model} {time.strftime('%Y-%m-%d %H:%M')}"
    run = store.create_run(experiment_id(store, record.model), tags=record.tags, run_name=name)
    run_id: str = run.info.run_id
    store.log_batch(run_id, params=[Param(*item) for item in record.params.items()])
    described = record.params["model.dataset"], record.tags["data_hash"], record.tags["data_path"]
    for name, digest, path in zip(*(text.split(SEVERAL) for text in described), strict=False):
        data = Dataset(name, digest, "local", json.dumps({"uri": path}))
        store.log_inputs(run_id, [DatasetInput(data)])
    return run_id


def end_killed_runs(store: Store, record: RunRecord) -> None:
    """A run of the same inputs that still counts as running was killed."""
    query = f"status = 'RUNNING' and tags.inputs = '{record.tags['inputs']}'"
    for run in store.search_runs([experiment_id(store, record.model)], query):
        store.set_terminated(run.info.run_id, "KILLED")


def log_scores(store: Store, run_id: str, epoch: int, scores: dict[str, float]) -> None:
    now = int(time.time() * 1000)
    store.log_batch(run_id, [Metric(key, value, now, epoch) for key, value in scores.items()])


def finish_run(store: Store, run_id: str, record: RunRecord) -> None:
    if record.history:
        best = {f"best_{key}": value for key, value in record.best_scores().items()}
        log_scores(store, run_id, 0, best | {"best_epoch": record.best_epoch})
    store.set_tag(run_id, "hardware", record.tags["hardware"])
    store.set_tag(run_id, "trained_as", record.run_id)
    store.set_terminated(run_id)


def log_report(
    store: Store, record: RunRecord, model_id: str, report: Path, figures: dict[str, float]
) -> None:
    run_id = find_run(store, record)
    html = without_patients((report / "report.html").read_text(encoding="utf-8"))
    store.log_text(run_id, html, f"{model_id}/report/report.html")
    for file in report.glob("*.svg"):
        store.log_artifact(run_id, file, f"{model_id}/report")
    prefix = figure_prefix(record.tags)
    log_scores(store, run_id, 0, {f"{prefix}_{key}": value for key, value in figures.items()})


def without_patients(html: str) -> str:
    """A report as MLflow may hold it: with its figures and plots, and nothing of a patient."""
    page = BeautifulSoup(html, "html.parser")
    # Plots are SVG, so any other picture is taken for a patient's.
    if not (private := page.select('[data-patient], img:not([src^="data:image/svg"])')):
        return html
    for element in private:
        element.decompose()
    (page.body or page).append(page.new_tag("p", string=NOTICE))
    return str(page)


def find_run(store: Store, record: RunRecord) -> str:
    """The record's run. After `dvc pull` or a lost store, it is made again from the record."""
    experiment = experiment_id(store, record.model)
    if runs := store.search_runs([experiment], f"tags.trained_as = '{record.run_id}'"):
        return str(runs[0].info.run_id)
    run_id = start_run(store, record)
    for epoch, scores in enumerate(record.history, start=1):
        log_scores(store, run_id, epoch, scores)
    finish_run(store, run_id, record)
    return run_id
