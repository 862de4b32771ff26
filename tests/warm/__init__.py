"""Stages and servers that start with their libraries loaded, which saves each 4 to 10 seconds.

When Python is started for a command in `KINDS`, path/sitecustomize.py passes its arguments, folder,
environment, limits and streams to server.py, which has imported the libraries and no kneeml. A fork
of that runs the command. The first process stays in its place: it takes the signals, and ends as
the fork does. So DVC, and a test that kills it, see no difference.

`KNEEML_TEST_WARM=` turns this off. Tests of an install always start cold.
"""

import atexit
import os
import socket
import sys
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory

from tests.warm.kinds import KINDS

HERE = Path(__file__).parent
SITE = HERE / "path"
COLD = {"KNEEML_TEST_WARM": ""}


def start_warm_servers():
    """For all processes that this one starts. A server loads nothing until it is first asked."""
    # xdist's workers find it set, and so share the servers.
    if sys.platform != "linux" or "KNEEML_TEST_WARM" in os.environ:
        return
    atexit.register((stack := ExitStack()).close)
    folder = stack.enter_context(TemporaryDirectory())
    for kind in KINDS:
        with socket.create_server(f"{folder}/{kind}", family=socket.AF_UNIX) as listener:
            command = [sys.executable, "-u", HERE / "server.py", kind, str(listener.fileno())]
            # Python notes at its start whether it can seek in its output. In a pipe it never tries.
            streams = {"stdin": PIPE, "stdout": PIPE, "pass_fds": [listener.fileno()]}
            stack.enter_context(Popen(command, cwd=folder, **streams))
    os.environ["KNEEML_TEST_WARM"] = folder
    paths = [str(SITE), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
