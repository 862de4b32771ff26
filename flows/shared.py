"""What every deployed flow does: take its turn, and leave a summary."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from filelock import FileLock
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from kneeml.data.manifest import escape_bytes
from kneeml.pipeline.lock import other_pipelines
from kneeml.pipeline.ui import mlflow_link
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


def summarise(
    title: str, paragraphs: Sequence[str], items: Sequence[str] = (), aligned: Sequence[str] = ()
) -> None:
    """`items` form a list, and `aligned` lines keep their columns."""
    blocks = [f"## {title}", *(_as_text(line) for text in paragraphs for line in text.splitlines())]
    blocks.append(
        "\n".join(f"    {line}" for text in aligned for line in text.splitlines() or [""])
    )
    blocks.append("\n".join(f"- {_as_text(item)}" for item in items))
    if address := running(Workspace(), "mlflow"):
        blocks.append(f"[Open MLflow]({mlflow_link(address, 'models')})")
    create_markdown_artifact(escape_bytes("\n\n".join(filter(None, blocks))), description=title)


def _as_text(line: str) -> str:
    """It stays text in Markdown, whatever users named their folders and classes."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", line.strip())
