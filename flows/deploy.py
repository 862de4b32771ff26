"""Deploy the flows, and run them when they are due. `kneeml ui` starts this."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from uuid import UUID

from prefect.client.orchestration import PrefectClient, get_client
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.states import Cancelled
from prefect.types.entrypoint import EntrypointType

from flows.pipeline import prepare, retrain
from flows.score import INBOX, score
from kneeml.pipeline.ui import DEPLOYED

EDITABLE = {
    *("schedules", "parameters", "enforce_parameter_schema", "description", "tags"),
    *("concurrency_limit", "concurrency_options", "job_variables"),
}


async def deploy() -> None:
    Path(INBOX).mkdir(exist_ok=True)
    # Schedules are made in the UI, and must outlast a restart.
    runner = Runner("kneeml", limit=1, pause_on_shutdown=False, query_seconds=3)
    async with get_client() as client:
        for flow in (prepare, retrain, score):
            # By module, so that the package's settings are made first.
            deployment = await flow.ato_deployment(
                flow.name, entrypoint_type=EntrypointType.MODULE_PATH
            )
            with suppress(ObjectNotFound):
                stored = await client.read_deployment_by_name(deployment.full_name)
                # As given, the defaults would erase what a user has set in the UI.
                deployment.paused = stored.paused
                deployment.model_fields_set.difference_update(EDITABLE)
                await skip_missed_runs(client, stored.id)
            await runner.aadd_deployment(deployment)
    print(DEPLOYED, flush=True)
    await runner.start()


async def skip_missed_runs(client: PrefectClient, deployment: UUID) -> None:
    """A run does all that is outstanding, so the latest stands for those before it."""
    due = await client.get_scheduled_flow_runs_for_deployments([deployment], datetime.now(UTC))
    missed = sorted(
        (run for run in due if run.auto_scheduled), key=attrgetter("expected_start_time")
    )
    latest = {str(run.parameters): run.id for run in missed}
    for run in missed:
        if run.id not in latest.values():
            why = "It was missed, and a later run stands for it."
            await client.set_flow_run_state(run.id, Cancelled(message=why), force=True)


if __name__ == "__main__":
    asyncio.run(deploy())
