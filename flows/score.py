"""The flow that scores new files."""

from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import State, flow, get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from flows.shared import alone, summarise
from kneeml.data.manifest import escape_bytes
from kneeml.errors import KneemlError
from kneeml.pipeline.inbox import Scored, score_new
from kneeml.workspace import Workspace
from kneeml.workspace.params.load import check_selection

INBOX, DRIFT = "inbox", "drift"


@task(task_run_name="score {folder}", cache_policy=NO_CACHE)
def score_folder(folder: str, model: str, table: dict[str, Any]) -> Scored | State[None]:
    try:
        return score_new(Workspace(), model, Path(folder).expanduser(), check_selection(**table))
    except (KneemlError, OSError) as error:
        return Failed(message=escape_bytes(str(error)))


@flow
def score(
    folder: str = INBOX,
    model: str = "knee-oa",
    sheet: str | None = None,
    encoding: str | None = None,
    columns: dict[str, str] | None = None,
    fail_on_drift: bool = False,
) -> State[None]:
    """Score the files in a folder that the model has not scored yet, and warn of drift.

    `sheet`, `encoding` and `columns`, a header for each role, say how a table there is read.
    With `fail_on_drift`, a run with drift ends as Failed, for an automation that waits for that.
    """
    table = {"sheet": sheet or None, "encoding": encoding or None, "columns": columns or {}}
    with alone():
        state = score_folder(folder.strip(), model.strip(), table, return_state=True)
    if not state.is_completed():
        summarise("Scoring failed", [state.message or ""])
        return Failed(message=state.message)
    scored = state.result()
    assert isinstance(scored, Scored)
    for line in scored.lines:
        get_run_logger().info("%s", escape_bytes(line))
    for warning in scored.warnings:
        get_run_logger().warning("%s", escape_bytes(warning))
    title = "Scored, and needs a look" if scored.warnings else "Scored"
    summarise(title, [*scored.warnings, *scored.lines], scored.rows)
    mark_drift(bool(scored.drift))
    end = Failed if scored.faults or (scored.drift and fail_on_drift) else Completed
    return end(message=escape_bytes(scored.warnings[0]) if scored.warnings else None)


def mark_drift(has_drift: bool) -> None:
    """In the run's name and tags, since Prefect's pages hide a state with a name of our own."""
    client, mark = get_client(sync_client=True), f"{DRIFT.upper()} "
    run = client.read_flow_run(UUID(flow_run.id))
    name = mark * has_drift + run.name.removeprefix(mark)
    tags = [tag for tag in run.tags if tag != DRIFT] + [DRIFT] * has_drift
    client.update_flow_run(run.id, name=name, tags=tags)
