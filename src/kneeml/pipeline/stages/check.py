"""Refuse a faulty params.yaml, or a wrong correction, before any work starts."""

import os

from kneeml.data.check_corrections import check_corrections
from kneeml.data.placements import record_placements
from kneeml.data.tasks import TASKS, task_named
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.pipeline.create import complete_experiment, link_code
from kneeml.pipeline.lock import UPGRADING, require_current, require_no_change, require_no_pipeline
from kneeml.pipeline.starts import write_starts
from kneeml.workspace import Workspace
from kneeml.workspace.key import require_key
from kneeml.workspace.params.schema import Params


def check(workspace: Workspace) -> None:
    require_no_pipeline(workspace)
    if UPGRADING not in os.environ:
        require_current(workspace)
        require_no_change(workspace)
    link_code(workspace)
    complete_experiment(workspace)
    params = workspace.params()
    _require_data(workspace, params)
    require_key(workspace)
    for name, dataset in params.datasets.items():
        record_placements(workspace, name, params.split)
        if not os.path.lexists(corrections := workspace.dataset(name).corrections):
            write_whole(corrections, task_named(dataset.task).conventions.CORRECTIONS + "\n")
        check_corrections(workspace, params, name)

    write_starts(workspace)
    for task in TASKS:
        if all(dataset.task != task for dataset in params.datasets.values()):
            print(f"Skipping {task}: it has no data. `kneeml data add PATH` brings some.")
        elif all(model.task != task for model in params.models.values()):
            print(f"No {task} model is listed in params.yaml, so its data is only prepared.")
        write_whole(workspace.task_folder(task) / "checked", "params.yaml is valid\n")


def _require_data(workspace: Workspace, params: Params) -> None:
    if not params.datasets and not params.detectors:
        raise KneemlError("There is no data. Run `kneeml data add PATH` or `kneeml data demo`.")
    for name, entry in (params.datasets | params.detectors).items():
        if not (workspace.root / entry.path).is_dir():
            raise KneemlError(
                f"{entry.path} is missing. Fetch it with `dvc pull`, add it again, "
                f"or run `kneeml data remove {name}`."
            )
