"""Starting other programs in a workspace, and following `dvc repro` from stage to stage."""

import os
import subprocess
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import psutil

from kneeml.errors import KneemlError
from kneeml.pipeline.exits import STAGE_MARK
from kneeml.workspace import Workspace

MARK = "kneeml-stage:"


@contextmanager
def started(
    workspace: Workspace, words: Sequence[str], environment: Mapping[str, str], **options: Any
) -> Iterator[psutil.Popen]:
    """Run `python -m WORDS`. It ends with the block, and so does all that it has started."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    environment = {**environment, "PATH": path, "PYTHONUNBUFFERED": "1"}
    command = [sys.executable, "-m", *words]
    process = psutil.Popen(command, cwd=workspace.root, env=environment, **options)
    try:
        yield process
    finally:
        family: list[psutil.Process] = [process]
        with suppress(psutil.NoSuchProcess):
            family += process.children(recursive=True)
        for stop in (psutil.Process.terminate, psutil.Process.kill):
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    stop(member)
            with suppress(KeyboardInterrupt):  # A second Ctrl+C ends the wait.
                family = psutil.wait_procs(family, timeout=20)[1]


def log_file(workspace: Workspace, name: str) -> Path:
    (workspace.store / "logs").mkdir(parents=True, exist_ok=True)
    return workspace.store / "logs" / f"{name}.log"


def reproduce(
    workspace: Workspace, targets: Sequence[str], settings: Mapping[str, str], quietly: bool = False
) -> Generator[tuple[str, str]]:
    """Each line of `dvc repro`, after the name of the stage that wrote it. DVC's own have none.

    Bars, warnings and errors go to the screen, or `quietly` to the log alone.
    """
    # A stage that is a flow must not take itself for a part of the caller's flow.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT__")}
    environment |= {STAGE_MARK: MARK, **settings}
    stage, path = "", log_file(workspace, "repro")
    with path.open("w", buffering=1, encoding="utf-8") as log:
        pipes = {"stdout": subprocess.PIPE, "stderr": log if quietly else None, "errors": "replace"}
        with started(workspace, ["dvc", "repro", *targets], environment, **pipes) as dvc:
            for line in dvc.stdout:
                text, mark, name = line.rstrip().partition(MARK)
                print(text, file=log)
                yield (stage := name if mark else stage), text
            if dvc.wait():
                raise KneemlError(f"The pipeline stopped. {path} has its output.")


def by_stage(output: Iterator[tuple[str, str]]) -> Iterator[tuple[str, Iterator[str]]]:
    """Each stage that runs, with its lines as they come."""
    for stage, lines in groupby(output, lambda line: line[0]):
        if stage:
            yield stage, (text for _, text in lines if text)


def run_briefly(workspace: Workspace, *targets: str, **settings: str) -> None:
    """Print a line for each stage, which is the last that it wrote."""
    sys.stdout.flush()
    with closing(reproduce(workspace, targets, settings)) as output:
        for stage, lines in by_stage(output):
            for last in list(lines)[-1:]:
                print(f"{stage:<25}", last, flush=True)
