"""Who else is running the pipeline. DVC's own locks cover a stage, and not a whole run."""

from pathlib import Path

import psutil

from kneeml.workspace import Workspace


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
