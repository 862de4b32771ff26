"""Preprocess one data set: `python -m flows.preprocess NAME`."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import as_completed
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.task_runners import ThreadPoolTaskRunner

from kneeml.data.preprocessing import Findings, Preprocessing
from kneeml.errors import InternalError, KneemlError, log_internal
from kneeml.files import scratch_beside
from kneeml.pipeline.exits import as_stage
from kneeml.runtime.progress import progress_bar
from kneeml.runtime.sessions import cores
from kneeml.workspace import Workspace


@task(retries=2, retry_delay_seconds=2, cache_policy=NO_CACHE, task_run_name="rows {rows}")
def prepare_chunk(job: Preprocessing, rows: range) -> Findings:
    try:
        return job.prepare(rows)
    except (KneemlError, OSError):
        raise
    except Exception as error:  # Prefect stores its message, which can quote a patient's details.
        raise InternalError(log_internal(error)) from None


def preprocess(dataset: str) -> None:
    """Reading the corrections and summing up can name patients' files, so Prefect sees neither."""
    workspace = Workspace(Path.cwd())  # A Dask worker was started anywhere.
    with task_runner() as runner, scratch_beside(workspace.dataset(dataset).arrays) as scratch:
        job, findings = Preprocessing(workspace, dataset, scratch), Findings()

        @flow(name="preprocess", flow_run_name=f"preprocess {dataset}", task_runner=runner)
        def prepare_chunks() -> None:
            chunks = [prepare_chunk.submit(job, rows) for rows in job.start()]
            with progress_bar("Preprocessing", len(job.cases), "case") as bar:
                for chunk in as_completed(list(chunks)):
                    bar.update(len(chunk.result()))
            findings.extend(row for chunk in chunks for row in chunk.result())

        prepare_chunks()
        print(*job.finish(findings), sep="\n")


@contextmanager
def task_runner() -> Iterator[Any]:
    if not (address := os.environ.get("KNEEML_DASK_ADDRESS")):
        # Decoding and resizing release the GIL, and threads share the one temporary server.
        yield ThreadPoolTaskRunner(max_workers=cores())
        return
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
    with temporary_settings({PREFECT_API_URL: api}):
        yield DaskTaskRunner(address=address)


if __name__ == "__main__":
    # Prefect would print each error's traceback.
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(lambda record: not record.exc_info)
    with as_stage():
        preprocess(sys.argv[1])
