"""Flows that run `dvc repro`. DVC keeps the graph; each stage that it runs shows as a task."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import psutil
from prefect import State, flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed

from flows.shared import alone, summarise
from kneeml.params.load import load_params
from kneeml.registry.overview import overview
from kneeml.registry.store import open_store

_BEGINS = re.compile(r"Running stage '(.+)':")


class Repro:
    """A running `dvc repro`, read one stage at a time."""

    def __init__(self, targets: list[str]) -> None:
        own = {"PREFECT_LOGGING_LEVEL": "WARNING", "PYTHONUNBUFFERED": "1"}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT__")}
        self.process = subprocess.Popen(
            [sys.executable, "-m", "dvc", "repro", *targets],
            env=inherited | own,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        self.upcoming: str | None = None
        self.lines: list[str] = []

    def follow(self) -> State[None]:
        """Log until the next stage begins, or the end."""
        self.upcoming, self.lines = None, []
        for line in self._output():
            if begins := _BEGINS.match(line):
                self.upcoming = begins[1]
                return Completed()
            get_run_logger().info("%s", line)
            self.lines.append(line)
        if self.process.wait() == 0:
            return Completed()
        cause = next((line for line in self.lines if line.lower().startswith("error")), "")
        return Failed(message=cause or "dvc repro failed")

    def close(self) -> None:
        """When a run is cancelled, its stage must not go on unseen."""
        if self.process.poll() is None:
            for member in [*(dvc := psutil.Process(self.process.pid)).children(True), dvc]:
                with suppress(psutil.NoSuchProcess):
                    member.terminate()
        self.process.wait()

    def _output(self) -> Iterator[str]:
        assert self.process.stdout
        return filter(None, map(str.rstrip, self.process.stdout))


@task(task_run_name="{name}", cache_policy=NO_CACHE)
def stage(name: str, repro: Repro) -> State[None]:
    return repro.follow()


def reproduce(*targets: str) -> tuple[State[None], list[str]]:
    with alone(), closing(Repro(list(targets))) as repro:
        state: State[Any] = repro.follow()
        ran = []
        while repro.upcoming:
            ran.append(repro.upcoming)
            state = stage(repro.upcoming, repro, return_state=True)
    lines = [f"Ran: {', '.join(ran) or 'nothing'}"]
    if state.is_completed():
        return Completed(), lines
    return Failed(message=state.message), [*lines, "", *repro.lines[-20:]]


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
    if state.is_completed() and load_params().models:
        lines += overview(open_store())
    summarise(f"Retraining {'finished' if state.is_completed() else 'failed'}", lines)
    return state
