"""Preprocess one data set: `python -m flows.preprocess NAME`."""

import logging
import os
import sys
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import as_completed
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.task_runners import ThreadPoolTaskRunner

from kneeml.data.preprocessing import Findings, Preprocessing
from kneeml.errors import KneemlError
from kneeml.files import scratch_beside
from kneeml.pipeline.exits import without_traceback
from kneeml.progress import progress_bar
from kneeml.runtime.sessions import cores
from kneeml.workspace import Workspace

# Decoding and resizing release the GIL, and threads share the one temporary server.
THREADS: Any = ThreadPoolTaskRunner(max_workers=cores())


@task(retries=2, retry_delay_seconds=2, cache_policy=NO_CACHE, task_run_name="rows {rows}")
def prepare_chunk(job: Preprocessing, rows: range) -> Findings:
    return job.prepare(rows)


@flow(flow_run_name="preprocess {dataset}", task_runner=THREADS)
def preprocess(dataset: str) -> None:
    workspace = Workspace(Path.cwd())  # A Dask worker was started anywhere.
    with scratch_beside(workspace.dataset(dataset).arrays) as scratch:
        job = Preprocessing(workspace, dataset, scratch)
        chunks = [prepare_chunk.submit(job, rows) for rows in job.start()]
        with progress_bar("Preprocessing", len(job.cases), "case") as bar:
            for chunk in as_completed(list(chunks)):
                bar.update(len(chunk.result()))
        print(*job.finish([found for chunk in chunks for found in chunk.result()]), sep="\n")


def on_dask(dataset: str, address: str) -> None:
    try:
        from distributed import Client
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise KneemlError("KNEEML_DASK_ADDRESS needs Dask. Install kneeml[scale].") from None
    from prefect.server.api.server import SubprocessASGIServer

    try:
        Client(address, timeout=10, set_as_default=False).close()
    except (OSError, ValueError):
        raise KneemlError(
            f"No Dask scheduler answers at {address}. Start it, or unset KNEEML_DASK_ADDRESS."
        ) from None
    if not (api := PREFECT_API_URL.value()):
        # Else each worker would start a temporary server of its own.
        (server := SubprocessASGIServer()).start()
        api = server.api_url
    runner: Any = DaskTaskRunner(address=address)
    with temporary_settings({PREFECT_API_URL: api}):
        preprocess.with_options(task_runner=runner)(dataset)


if __name__ == "__main__":
    # Prefect would print each error's traceback and message, which can quote a patient's details.
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(lambda record: not record.exc_info)
    with without_traceback():
        if address := os.environ.get("KNEEML_DASK_ADDRESS"):
            on_dask(sys.argv[1], address)
        else:
            preprocess(sys.argv[1])
