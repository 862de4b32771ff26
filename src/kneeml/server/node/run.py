"""Starting the node's three parts, and stopping them."""

import logging
import signal
import sqlite3
import time
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event, Thread

from filelock import FileLock, Timeout
from pynetdicom import _config

from kneeml.errors import LOG, KneemlError
from kneeml.server.node.peers import TITLE, Network
from kneeml.server.node.receiver import Receiver
from kneeml.server.node.sender import Sender
from kneeml.server.node.spool import LONGEST_PAUSE, SPOOL, Spool
from kneeml.server.node.worker import Worker
from kneeml.server.private import make_private_folder
from kneeml.server.review.graders import load_graders
from kneeml.server.review.store import Store
from kneeml.workspace import Workspace


def run_node(
    workspace: Workspace,
    network: Network,
    models: Sequence[str],
    folder: Path,
    quiet_seconds: float,
    keep_days: float,
) -> None:
    """Until it is interrupted."""
    # Their complaints quote UIDs and patients' details.
    _config.LOG_HANDLER_LEVEL = "none"
    for library in ("pynetdicom", "highdicom"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", module=library)
    graders = load_graders(workspace, models)
    store, stop = Store(folder), Event()
    make_private_folder(folder / SPOOL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / SPOOL / "lock", timeout=0, mode=0o600))
        except Timeout:
            raise KneemlError(f"Another node uses {folder}. Stop it, or give --folder.") from None
        spool = Spool(folder, quiet_seconds)
        worker = Worker(spool, store, graders)
        spool.resume()
        stack.callback(Receiver(network, spool).shutdown)
        Thread(target=Sender(network, spool).run, args=[stop], daemon=True).start()
        stack.callback(stop.set)
        names = " and ".join(grader.name for grader in graders.values() if grader.name)
        print(f"{TITLE} listens at {network.host}:{network.port}, and answers with {names}.")
        print("For research, not for diagnosis. Ctrl+C stops it.", flush=True)
        while True:
            try:
                worker.expire(keep_days * 86_400)
                time.sleep(0 if worker.work() else 0.1)
            except sqlite3.OperationalError as error:
                LOG.warning("%s cannot be written: %s. The node waits.", folder, error)
                time.sleep(LONGEST_PAUSE)
    print("Stopped.")
