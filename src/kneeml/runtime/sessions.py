"""ONNX Runtime sessions that share a machine politely."""

import os
from functools import cache
from pathlib import Path

import onnxruntime

MAX_CORES = 8


def cores() -> int:
    """How many to work on. A cluster's scheduler may have given this process only some."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, MAX_CORES)


def open_session(path: Path, threads: int | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or cores()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@cache
def small_session(path: Path) -> onnxruntime.InferenceSession:
    """For a network of preprocessing: opened once, and with one thread."""
    return open_session(path, threads=1)
