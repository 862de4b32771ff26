"""Refuse a faulty params.yaml, or a wrong correction, before any work starts."""

import os
from pathlib import Path

from kneeml.busy import other_pipelines
from kneeml.data.check_corrections import check_corrections
from kneeml.data.placements import load_placements
from kneeml.errors import KneemlError
from kneeml.exits import without_traceback
from kneeml.files import write_whole
from kneeml.params.load import load_params
from kneeml.paths import DatasetFiles, task_folder
from kneeml.tasks import TASKS, task_module


def check() -> None:
    if others := other_pipelines():
        raise KneemlError(f"Process {others[0]} is running this pipeline. Wait for it to end.")
    params = load_params()
    if not params.datasets and not params.detectors:
        raise KneemlError("There is no data. Run `kneeml data add PATH` or `kneeml data demo`.")
    for name, entry in (params.datasets | params.detectors).items():
        if not Path(entry.path).is_dir():
            raise KneemlError(
                f"{entry.path} is missing. Fetch it with `dvc pull`, add it again, "
                f"or run `kneeml data remove {name}`."
            )
    for name, dataset in params.datasets.items():
        # DVC deletes a manifest before it makes the next, so this is the time to record an old one.
        if not (files := DatasetFiles(name)).splits.exists() and files.manifest.exists():
            load_placements(name, params.split).save(files.splits)
        if not os.path.lexists(corrections := DatasetFiles(name).corrections):
            header = task_module(dataset.task, "data.conventions").CORRECTIONS
            write_whole(corrections, header + "\n")
        check_corrections(name, dataset)
    for task in TASKS:
        if all(model.task != task for model in params.models.values()):
            print(f"Skipping {task}: it has no data. `kneeml data add PATH` brings some.")
        write_whole(task_folder(task) / "checked", "params.yaml is valid\n")


if __name__ == "__main__":
    with without_traceback():
        check()
