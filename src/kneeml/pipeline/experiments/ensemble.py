"""The models of all folds as one registered version."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from kneeml.data.cohort import is_phantom
from kneeml.data.tasks import task_named
from kneeml.evaluation.calibration import Calibrated
from kneeml.evaluation.intervals import Estimate
from kneeml.evaluation.metrics import every_class
from kneeml.pipeline.experiments.runs import Arrays, Run, pooled
from kneeml.prediction.provenance import input_keys, save_trained_on
from kneeml.registry.lineage import SEVERAL, flatten, origin_tags
from kneeml.registry.packaging.bundling import begin_bundle, make_bundle
from kneeml.registry.packaging.package import write_package
from kneeml.registry.promotion import standing, submit
from kneeml.runtime.bundle import Bundle
from kneeml.training.record import RunRecord
from kneeml.workspace import Workspace
from kneeml.workspace.key import require_key

MOST_GATED = 1000
"""Cases, each of which passes every fold's network."""


def register_ensemble(
    workspace: Workspace, name: str, model: str, runs: list[Run], figures: Mapping[str, Estimate]
) -> str:
    cases, results = pooled(runs)
    people = cases["person"].drop_duplicates()[:: len(cases) // MOST_GATED + 1]
    gated = cases[cases["person"].isin(people)]
    task, sources = task_named(runs[0].data.model.task), runs[0].data.model.datasets
    counted = f"{len(cases)} {task.conventions.UNIT} of {' and '.join(sources)}"
    with TemporaryDirectory() as scratch:
        bundle = _write_bundle(workspace, runs, cases, results, gated, Path(scratch, "bundle"))
        write_package(bundle, package := Path(scratch, "package"))
        record = _run_record(workspace, name, model, runs, figures)
        tested = {**figures, "cases": counted}
        return standing(submit(workspace, package, record, gated, tested, "kneeml crossval"))


def _write_bundle(
    workspace: Workspace,
    runs: list[Run],
    cases: pd.DataFrame,
    results: Arrays,
    gated: pd.DataFrame,
    folder: Path,
) -> Bundle:
    data = runs[0].data
    learnt = pd.concat([cases, *(run.data.train for run in runs)]).drop_duplicates("row")
    learnt = learnt if data.section.recipe.learns_every_label() else learnt[learnt["truth"] >= 0]
    folder.mkdir()
    settings = begin_bundle(folder, workspace, data.model, data.section, learnt)
    # The ensemble has learnt from every case, so the folds' held-out logits calibrate it.
    truth, median = cases["truth"].to_numpy(), settings.target.calibration.median
    calibration = Calibrated.fit(results["logits"], truth, median).calibration
    files = [f"network-{number + 1}.onnx" for number in range(len(runs))]
    settings = replace(settings.recalibrated(calibration), networks=files)
    save_trained_on(learnt, folder, require_key(workspace), data.parents)
    held_out = dict(zip(input_keys(cases), every_class(results["scores"]).tolist(), strict=True))
    networks = (run.restore() for run in runs)
    return make_bundle(folder, settings, networks, data.arrays, cases, gated, held_out=held_out)[0]


def _run_record(
    workspace: Workspace, name: str, model: str, runs: list[Run], figures: Mapping[str, Estimate]
) -> RunRecord:
    data = runs[0].data
    identity = hashlib.sha256(" ".join(run.file.stem for run in runs).encode()).hexdigest()[:16]
    phantom, sources = is_phantom(workspace, data.model), SEVERAL.join(data.model.datasets)
    tags = origin_tags(workspace.root, phantom, sources, identity) | {
        "hardware": "this machine",
        "ensemble_of": f"{len(runs)} folds of {model}",
        **data.parent_tags(),
    }
    return RunRecord(
        name,
        flatten(data.section.recipe.model_dump()) | {"model.dataset": sources},
        tags,
        run_id=identity,
        history=[{f"val_{key}": estimate.value for key, estimate in figures.items()}],
        best_epoch=1,
        section=data.section.model_dump(include={"preprocess", "recipe"}),
    )
