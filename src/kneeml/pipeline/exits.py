"""How a command ends when something fails, by whose fault it is."""

import atexit
import ctypes
import gc
import logging
import os
import platform
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path

from kneeml.errors import FULL_INSTALL, LOG, NO_ROOM, InternalError, KneemlError, log_internal

INTERNAL_ERROR = 70
"""The exit status for a fault of kneeml's own. Bad input gives 1."""
VERBOSE = "KNEEML_VERBOSE"
STAGE_MARK = "KNEEML_STAGE_MARK"
"""If this is set, a stage prints its value before and after its own output."""
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_STORES = ("mlflow.exceptions", "sqlalchemy.exc", "sqlite3", "botocore.exceptions", "boto3.exc")


class _ErrorLog(logging.Handler):
    """Notes go to the screen, and tracebacks to a file."""

    path: Path | None = None

    def emit(self, record: logging.LogRecord) -> None:
        is_traceback = record.levelno >= logging.ERROR
        if os.environ.get(VERBOSE) or not is_traceback:
            print(record.getMessage(), file=sys.stderr)
        if is_traceback:
            self.path = self.path or _log_file()
            with self.path.open("a", encoding="utf-8") as file:
                print(time.strftime("%Y-%m-%d %H:%M:%S"), record.getMessage(), file=file)


@contextmanager
def without_traceback() -> Iterator[None]:
    """End the program with a message alone. Our own faults are logged, and told apart."""
    if isinstance(sys.stdout, TextIOWrapper):
        # A file's name can hold what the terminal cannot show.
        sys.stdout.reconfigure(errors="backslashreplace")
        if not sys.stdout.isatty():  # A piped table has the bytes of its file, on Windows too.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    LOG.addHandler(log := _ErrorLog())
    LOG.propagate = False
    try:
        yield
    except Exception as error:
        if message := _users_fault(error):
            sys.exit(f"Error: {message}")
        cause = str(error) if isinstance(error, InternalError) else log_internal(error)
        print(
            f"Internal error: {cause}. The fault is kneeml's, not your data's. Please report it",
            f"with {log.path or 'the traceback above'}, which holds no patient details.",
            f"--verbose, or {VERBOSE}=1 for `dvc repro`, shows the traceback.",
            file=sys.stderr,
        )
        sys.exit(INTERNAL_ERROR)


@contextmanager
def as_stage() -> Iterator[None]:
    """The same, for a stage of dvc.yaml. One that fails prints no second mark."""
    mark = os.environ.pop(STAGE_MARK, None)  # A training's further ranks must not inherit it.
    if mark:
        print(mark + os.environ["DVC_STAGE"])
    with without_traceback():
        yield
    if mark:
        print(mark)


def _users_fault(error: Exception) -> str | None:
    """The message, if the cause lies in the input, the disk or a store."""
    if getattr(error, "errno", None) in NO_ROOM:
        return f"{error}. Make room, and run it again."
    if isinstance(error, KneemlError | OSError) and not isinstance(error, InternalError):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and not (error.name or "").startswith("kneeml"):
        return f"this needs {error.name}, which is not installed. {FULL_INSTALL}"
    # By name, since importing these libraries takes seconds.
    if type(error).__module__.startswith(_STORES):
        cause = str(error).partition("\n")[0]
        return f"a store failed: {cause}. Check its disk or server, or restore it from a backup."
    return None


def _log_file() -> Path:
    if Path("params.yaml").exists() and os.access("store", os.W_OK):
        Path("store/logs").mkdir(exist_ok=True)
        return Path("store/logs/errors.log")
    with tempfile.NamedTemporaryFile(prefix="kneeml-", suffix=".log", delete=False) as file:
        return Path(file.name)


def free_memory_seldom() -> None:
    # Else a quarter of a command's start and exit goes to seeking garbage among its libraries.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Else up to half of NumPy's time goes to giving pages to the kernel, and asking for them again.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 2**25)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 2**28)
