"""Where Optuna's studies are kept, and which of their trials count."""

import logging
import os
import socket
import time
import warnings
from pathlib import Path

import optuna
import psutil
from filelock import FileLock
from optuna.storages import BaseStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from kneeml.errors import KneemlError

HEARTBEAT_SECONDS = 30


class _JournalLock(JournalFileOpenLock):
    """The system frees it when its holder dies. Optuna's own locks outlive a killed process."""

    def __init__(self, journal: Path) -> None:
        self.journal, self.lock = journal, FileLock(journal.with_suffix(".lock"))

    def acquire(self) -> bool:
        self.lock.acquire()
        # A kill or a full disk can cut a line short. Writing on after it would ruin the journal.
        whole, end, rest = self.journal.read_bytes().rpartition(b"\n")
        if rest:
            os.truncate(self.journal, len(whole + end))
        return True

    def release(self) -> None:
        self.lock.release()


def open_study(name: str, place: Path | str) -> optuna.Study:
    """`place` is a journal file, or a database's URL."""
    optuna.logging.set_verbosity(logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    storage: BaseStorage
    if isinstance(place, Path):
        place.parent.mkdir(parents=True, exist_ok=True)
        storage = JournalStorage(JournalFileBackend(str(place), _JournalLock(place)))
    else:
        try:
            storage = RDBStorage(place, heartbeat_interval=HEARTBEAT_SECONDS)
        except ImportError:
            raise KneemlError("Optuna's database needs a driver. Install kneeml[scale].") from None
    return optuna.create_study(
        storage=storage,
        study_name=name,
        direction="maximize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
        load_if_exists=True,
    )


def counted(study: optuna.Study) -> list[FrozenTrial]:
    """Trials that ran to an end of their own, unlike those that were interrupted."""
    return [trial for trial in study.trials if _ended(trial)]


def begun(study: optuna.Study) -> list[FrozenTrial]:
    """Trials that are counted, or still running."""
    return [trial for trial in study.trials if _ended(trial) or trial.state == TrialState.RUNNING]


def _ended(trial: FrozenTrial) -> bool:
    return trial.state in (TrialState.COMPLETE, TrialState.PRUNED) or "failure" in trial.user_attrs


def sign(trial: optuna.Trial) -> None:
    trial.set_user_attr("worker", [socket.gethostname(), os.getpid()])


def fail_killed_trials(study: optuna.Study, has_heartbeats: bool) -> None:
    """Those of this machine at once. A journal serves one machine, and has no heartbeats."""
    optuna.storages.fail_stale_trials(study)
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        host, pid = trial.user_attrs.get("worker", (None, 0))
        just_begun = not host and time.time() - _began(trial) < HEARTBEAT_SECONDS
        here = host == socket.gethostname()
        if not (_is_another_process(pid) if here else has_heartbeats or just_begun):
            study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)


def _began(trial: FrozenTrial) -> float:
    return trial.datetime_start.timestamp() if trial.datetime_start else 0


def _is_another_process(pid: int) -> bool:
    try:
        process = psutil.Process(pid)
        alive = process.status() != psutil.STATUS_ZOMBIE and "python" in process.exe().lower()
    except psutil.Error as error:
        alive = isinstance(error, psutil.AccessDenied)
    return alive and pid != os.getpid()
