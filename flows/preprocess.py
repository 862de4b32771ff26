"""Preprocess one data set: `python -m flows.preprocess NAME`."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import as_completed
from prefect.task_runners import ThreadPoolTaskRunner

from kneeml.errors import without_traceback
from kneeml.progress import progress_bar
from kneeml.stages.preprocess import Findings, Preprocessing

# Decoding and resizing release the GIL, and threads share the one temporary server.
THREADS: Any = ThreadPoolTaskRunner(max_workers=min(os.cpu_count() or 1, 8))


@task(retries=2, retry_delay_seconds=2, cache_policy=NO_CACHE, task_run_name="rows {rows}")
def prepare_chunk(job: Preprocessing, rows: range) -> Findings:
    return job.prepare(rows)


@flow(flow_run_name="preprocess {dataset}", task_runner=THREADS)
def preprocess(dataset: str) -> None:
    with TemporaryDirectory() as scratch:
        job = Preprocessing(dataset, Path(scratch))
        chunks = [prepare_chunk.submit(job, rows) for rows in job.start()]
        with progress_bar("Preprocessing", len(job.cases), "case") as bar:
            for chunk in as_completed(list(chunks)):
                bar.update(len(chunk.result()))
        print(*job.finish([found for chunk in chunks for found in chunk.result()]), sep="\n")


if __name__ == "__main__":
    with without_traceback():
        preprocess(sys.argv[1])
