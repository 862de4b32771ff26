"""Deploy the flows, and run them when they are due. `kneeml ui` starts this."""

import asyncio
from pathlib import Path

from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from flows.pipeline import prepare, retrain
from flows.score import INBOX, score


async def deploy() -> None:
    Path(INBOX).mkdir(exist_ok=True)
    # Schedules are made in the UI, and must outlast a restart.
    runner = Runner("kneeml", limit=1, pause_on_shutdown=False, query_seconds=3)
    for flow in (prepare, retrain, score):
        # By module, so that the package's settings are made first.
        deployment = await flow.ato_deployment(
            flow.name, entrypoint_type=EntrypointType.MODULE_PATH
        )
        # As given, the empty defaults would erase what a user has set in the UI.
        deployment.model_fields_set.difference_update({"schedules", "parameters"})
        await runner.aadd_deployment(deployment)
    print("Deployed.", flush=True)
    await runner.start()


if __name__ == "__main__":
    asyncio.run(deploy())
