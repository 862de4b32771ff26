"""Stop the pipeline if a manifest fails its checks."""

import sys

from kneeml.data.checks import plan_checks
from kneeml.data.validation import run_checks
from kneeml.errors import KneemlError
from kneeml.exits import without_traceback
from kneeml.files import write_whole
from kneeml.manifest import read_csv, used
from kneeml.params.load import load_params
from kneeml.paths import DatasetFiles
from kneeml.tasks import task_module


def validate(name: str) -> None:
    params, files = load_params(), DatasetFiles(name)
    manifest = read_csv(files.manifest)
    task = params.datasets[name].task
    conventions = task_module(task, "data.conventions")
    rules = conventions.rules(used(manifest), params.of(task).preprocess.model_dump())
    models = {key: model for key, model in params.models.items() if model.dataset == name}
    table, checks = plan_checks(
        manifest, conventions.ALLOWED, rules, models, params.checks.max_unreadable
    )
    faults = run_checks(name, table, checks, manifest, files.data_docs)
    docs = f"Data Docs: {files.data_docs / 'index.html'}"
    if faults:
        heading = f"{params.datasets[name].path} failed {len(faults)} of {len(checks)} checks."
        raise KneemlError("\n  ".join([heading, *faults, docs]))
    write_whole(files.valid, "the manifest passed its checks\n")
    print(f"{name} passed {len(checks)} checks. {docs}")


if __name__ == "__main__":
    with without_traceback():
        validate(sys.argv[1])
