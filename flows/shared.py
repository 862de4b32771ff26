"""What every deployed flow does: take its turn, and leave a summary."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from filelock import FileLock
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from kneeml.data.manifest import escape_bytes
from kneeml.pipeline.lock import other_pipelines
from kneeml.workspace import Workspace
from kneeml.workspace.services import running


@contextmanager
def alone() -> Iterator[None]:
    """Wait for other flows, and for a `dvc repro` that was typed by hand."""
    with FileLock(Workspace().store / "flows.lock"):
        if others := other_pipelines(Workspace()):
            get_run_logger().info("Waiting for the `dvc repro` of process %s.", others[0])
        while other_pipelines(Workspace()):
            time.sleep(2)
        yield


def summarise(title: str, lines: Sequence[str]) -> None:
    # Indented, the lines stay text, whatever users named their files.
    text = "".join(f"    {part}\n" for line in lines for part in line.splitlines() or [""])
    link = (
        f"[Open MLflow]({address}/#/models)" if (address := running(Workspace(), "mlflow")) else ""
    )
    create_markdown_artifact(f"## {title}\n\n{escape_bytes(text)}\n{link}", description=title)
