"""Flows that run `dvc repro`. DVC keeps the graph; each stage that it runs shows as a task."""

from contextlib import closing

from prefect import State, flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed

from flows.shared import alone, summarise
from kneeml.errors import KneemlError
from kneeml.pipeline.processes import by_stage, reproduce
from kneeml.registry.overview import overview
from kneeml.registry.store import open_store
from kneeml.workspace import Workspace

NAME_NO_FILE = ("search@", "train@", "package@", "promote@", "report@")
"""Other stages can name patients' files, so Prefect gets only the line that sums them up."""


def run_pipeline(title: str, *targets: str) -> State[None]:
    @task(task_run_name="{name}", cache_policy=NO_CACHE)
    def stage(name: str) -> State[None]:
        try:
            for line in lines if name.startswith(NAME_NO_FILE) else list(lines)[-1:]:
                get_run_logger().info("%s", line)
        except KneemlError as error:  # Were it raised, Prefect would log a traceback.
            return Failed(message=str(error))
        return Completed()

    ran, workspace = [], Workspace()
    output = reproduce(workspace, targets, {"PREFECT_LOGGING_LEVEL": "WARNING"}, quietly=True)
    try:
        with alone(), closing(output):
            for name, lines in by_stage(output):  # noqa: B007 (Prefect would drain an argument)
                ran.append(name)
                # A task that returns Failed raises nothing in its flow.
                if (state := stage(name, return_state=True)).is_failed():
                    raise KneemlError(state.message)
    except KneemlError as error:
        summarise(f"{title} failed", [f"Ran: {', '.join(ran) or 'nothing'}", str(error)])
        return Failed(message=str(error))
    models = overview(open_store(workspace)) if not targets and workspace.params().models else []
    summarise(f"{title} finished", [f"Ran: {', '.join(ran)}"], aligned=models)
    return Completed()


@flow
def prepare() -> State[None]:
    """Index, validate and preprocess every data set that is out of date."""
    return run_pipeline("Preprocessing", "preprocess")


@flow
def retrain() -> State[None]:
    """Run `dvc repro`: whatever is out of date, up to the gate and the reports."""
    return run_pipeline("Retraining")
