"""Who else is changing the workspace. DVC's own locks cover a stage, and not a whole run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from kneeml.errors import KneemlError
from kneeml.workspace import Workspace
from kneeml.workspace.params.load import read_values


@contextmanager
def changing(workspace: Workspace) -> Iterator[None]:
    """For each command that changes params.yaml or the data. They take turns."""
    read_values(workspace.params_file)  # No lock is made outside a workspace.
    workspace.store.mkdir(exist_ok=True)
    with FileLock(workspace.store / "workspace.lock"):
        require_no_pipeline(workspace)
        yield


def require_no_pipeline(workspace: Workspace) -> None:
    if others := other_pipelines(workspace):
        raise KneemlError(f"Process {others[0]} is running this pipeline. Wait for it to end.")


def require_no_change(workspace: Workspace) -> None:
    """For a pipeline, which has read params.yaml already, and so cannot wait."""
    try:
        with FileLock(workspace.home.store / "workspace.lock", timeout=0):
            return
    except Timeout:
        raise KneemlError(
            "Another command is changing this workspace. Wait for it to end."
        ) from None


def other_pipelines(workspace: Workspace) -> list[int]:
    """The processes on this machine that run `dvc repro` here, besides our own ancestors."""
    ours, here = (
        {process.pid for process in psutil.Process().parents()},
        str(workspace.root.resolve()),
    )
    return [
        process.pid
        for process in psutil.process_iter(["cmdline", "cwd"])
        if process.pid not in ours and process.info["cwd"] == here
        if _is_repro([Path(word).name for word in process.info["cmdline"] or []])
    ]


def _is_repro(words: list[str]) -> bool:
    return bool(words) and words[0].lower().startswith("python") and {"dvc", "repro"} <= {*words}
