"""What this machine can do, and what is fastest on it."""

import ctypes
import os
import platform
import subprocess
import sys
from functools import cache
from typing import Literal

import torch

Precision = Literal["32-true", "bf16-mixed", "16-mixed"]
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4
_PROBE = """import torch
try:
    (torch.ones(8, 8, device="cuda") @ torch.ones(8, 8, device="cuda")).sum().item()
except Exception as error:
    print(error)
    raise
"""


@cache
def gpu_fault() -> str | None:
    """Why a card that the machine has cannot be used. It is then hidden from torch.

    torch also counts a card that it has no kernels for, or whose driver is too old. A kernel is
    tried in another process, because a card can only be hidden before its first use.
    """
    # Further ranks are started by the first, and see what it left visible.
    if not torch.cuda.device_count() or os.environ.get("LOCAL_RANK", "0") != "0":
        return None
    probe = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True)
    if not probe.returncode:
        return None
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    cause = probe.stdout.partition("\n")[0].rstrip(". ") or f"exit status {probe.returncode}"
    return (
        f"torch {torch.__version__} cannot use this machine's GPU, so the CPU is used: {cause}. "
        "The card must be free, and have a driver and a build of torch that support it."
    )


@cache
def gpu_count() -> int:
    """Of the cards that training can use."""
    if fault := gpu_fault():
        print(fault, file=sys.stderr, flush=True)
        return 0
    return torch.cuda.device_count()


def training_device() -> str:
    return "cuda" if gpu_count() else "cpu"


def fastest_precision() -> Precision:
    if gpu_count():
        return "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"
    # Emulated bf16 is slower than fp32.
    return "bf16-mixed" if torch.cpu.get_capabilities().get("avx512_bf16") else "32-true"


def precision_for(asked: Precision | Literal["auto"]) -> Precision:
    """The one that will run, and so is recorded."""
    if asked == "auto":
        return fastest_precision()
    return "bf16-mixed" if asked == "16-mixed" and not gpu_count() else asked


def keep_freed_memory() -> None:
    """Else glibc returns each large tensor to the system, and every step faults its pages in."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, -1)
