"""Whether a workspace may be changed now. DVC's own locks cover a stage, and not a whole run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from kneeml.errors import KneemlError
from kneeml.migrations.splits import names_a_key
from kneeml.workspace import Workspace
from kneeml.workspace.params.load import read_values

UPGRADING = "KNEEML_UPGRADING"
"""Set for the stages that an upgrade runs."""
UNFINISHED = "upgrade"
"""The folder in store/ that an upgrade has until it ends."""


@contextmanager
def changing(workspace: Workspace, is_upgrade: bool = False) -> Iterator[None]:
    """For each command that changes params.yaml or the data. They take turns."""
    read_values(workspace.params_file)  # No lock is made outside a workspace.
    workspace.store.mkdir(exist_ok=True)
    with FileLock(workspace.store / "workspace.lock"):
        require_no_pipeline(workspace)
        # An upgrade may stop at faulty data, which these commands then mend.
        if not is_upgrade and not (workspace.store / UNFINISHED).exists():
            require_current(workspace)
        yield


def is_current(workspace: Workspace) -> bool:
    """In a clone of kneeml, `git pull` brings a new params.yaml, and leaves the old splits."""
    is_keyed = all(map(names_a_key, workspace.root.glob("splits/*.json")))
    return is_keyed and read_values(workspace.params_file).get("format") != 1


def require_current(workspace: Workspace) -> None:
    if not is_current(workspace):
        raise KneemlError(
            "An older kneeml made this workspace. Run `kneeml upgrade`, which keeps its models."
        )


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
    ours = {process.pid for process in psutil.Process().parents()}
    here = str(workspace.root.resolve())
    return [
        process.pid
        for process in psutil.process_iter(["cmdline", "cwd"])
        if process.pid not in ours and process.info["cwd"] == here
        if _is_repro([Path(word).name for word in process.info["cmdline"] or []])
    ]


def _is_repro(words: list[str]) -> bool:
    return bool(words) and words[0].lower().startswith("python") and {"dvc", "repro"} <= {*words}
