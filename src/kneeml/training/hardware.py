"""What is fastest on this machine."""

import ctypes
import platform
from typing import Literal

import torch

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4


def fastest_precision() -> Literal["32-true", "bf16-mixed", "16-mixed"]:
    if torch.cuda.is_available():
        return "bf16-mixed" if torch.cuda.is_bf16_supported(False) else "16-mixed"
    # Emulated bf16 is slower than fp32.
    return "bf16-mixed" if torch.cpu.get_capabilities().get("avx512_bf16") else "32-true"


def keep_freed_memory() -> None:
    """Else glibc returns each large tensor to the system, and every step faults its pages in."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, -1)
