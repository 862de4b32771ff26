"""Stop the pipeline if a manifest fails its checks."""

from kneeml.data.checks import plan_checks, run_checks
from kneeml.data.manifest import read_manifest, used
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.workspace import Workspace


def validate(workspace: Workspace, name: str) -> None:
    params, files = workspace.params(), workspace.dataset(name)
    manifest, dataset = read_manifest(files.manifest), params.datasets[name]
    conventions = task_named(dataset.task).conventions
    rules = conventions.rules(used(manifest), params.of(dataset.task).preprocess.model_dump())
    # One of several data sets may lack a class. The cohort stage checks them together.
    models = {key: model for key, model in params.models.items() if model.datasets == [name]}
    table, checks = plan_checks(
        manifest, conventions.ALLOWED, rules, models, params.checks.max_unreadable
    )
    faults = run_checks(name, table, checks, manifest, files.data_docs)
    docs = f"Data Docs: {files.data_docs / 'index.html'}"
    if faults:
        heading = f"{dataset.path} failed {len(faults)} of {len(checks)} checks."
        raise KneemlError("\n  ".join([heading, *faults, docs]))
    write_whole(files.valid, "the manifest passed its checks\n")
    print(f"Passed {len(checks)} checks. {docs}")
