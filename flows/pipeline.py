"""Flows that run `dvc repro`. DVC keeps the graph; each stage that it runs shows as a task."""

from contextlib import closing
from typing import Any

from prefect import State, flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed

from flows.shared import alone, summarise
from kneeml.pipeline.repro import Repro
from kneeml.registry.overview import overview
from kneeml.registry.store import open_store
from kneeml.workspace import Workspace


def follow(repro: Repro, lines: list[str]) -> State[None]:
    """Log until the next stage begins, or the end. `lines` then holds that output."""
    lines.clear()
    for line in repro.lines():
        get_run_logger().info("%s", line)
        lines.append(line)
    if not repro.has_failed():
        return Completed()
    cause = next((line for line in lines if "error" in line[:14].lower()), "dvc repro failed")
    return Failed(message=cause)


def reproduce(*targets: str) -> tuple[State[None], list[str]]:
    output: list[str] = []
    quiet = {"PREFECT_LOGGING_LEVEL": "WARNING"}
    with alone(), closing(Repro(Workspace(), targets, quiet, with_errors=True)) as repro:

        @task(task_run_name="{name}", cache_policy=NO_CACHE)
        def stage(name: str) -> State[None]:
            return follow(repro, output)

        state: State[Any] = follow(repro, output)
        ran = []
        while repro.upcoming:
            ran.append(repro.upcoming)
            state = stage(repro.upcoming, return_state=True)
    lines = [f"Ran: {', '.join(ran) or 'nothing'}"]
    if state.is_completed():
        return Completed(), lines
    return Failed(message=state.message), [*lines, "", *output[-20:]]


@flow
def prepare() -> State[None]:
    """Index, validate and preprocess every data set that is out of date."""
    state, lines = reproduce("preprocess")
    summarise(f"Preprocessing {'finished' if state.is_completed() else 'failed'}", lines)
    return state


@flow
def retrain() -> State[None]:
    """Run `dvc repro`: whatever is out of date, up to the gate and the reports."""
    state, lines = reproduce()
    if state.is_completed() and Workspace().params().models:
        lines += overview(open_store(Workspace()))
    summarise(f"Retraining {'finished' if state.is_completed() else 'failed'}", lines)
    return state
