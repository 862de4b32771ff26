"""ONNX Runtime sessions and threads that share a machine politely."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

import onnxruntime

MAX_CORES = 8
T = TypeVar("T")
_HELPERS = ThreadPoolExecutor(MAX_CORES, "kneeml")


def cores() -> int:
    """How many to work on. A cluster's scheduler may have given this process only some."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, MAX_CORES)


def begin(work: Callable[[], T], has_spare_core: bool = True) -> Callable[[], T]:
    """Starts the work on another thread. Its result, or its error, comes from what this gives.

    Work that no thread has started by then is done by the caller.
    """
    if not has_spare_core:
        return work
    future = _HELPERS.submit(work)
    return lambda: work() if future.cancel() else future.result()


def open_session(path: Path, threads: int | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@cache
def small_session(path: Path) -> onnxruntime.InferenceSession:
    """For a network of preprocessing: opened once, and with one thread."""
    return open_session(path, threads=1)
