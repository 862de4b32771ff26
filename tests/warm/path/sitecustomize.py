"""Python runs this at its start. It may hand the command to ../server.py."""

import os
import sys


def hand_over(address):
    import json
    import resource
    import signal
    import socket

    os.umask(mask := os.umask(0))
    request = {
        "words": sys.orig_argv[1:],
        "folder": os.getcwd(),  # noqa: PTH109
        "environment": dict(os.environ),
        "path": sys.path,
        "mask": mask,
        "file_size": resource.getrlimit(resource.RLIMIT_FSIZE),
    }
    with socket.socket(socket.AF_UNIX) as line, line.makefile() as replies:
        line.connect(address)
        socket.send_fds(line, [b"!"], [0, 1, 2, os.pipe()[0]])
        line.sendall(json.dumps(request).encode() + b"\n")
        fork = int(replies.readline())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: os.kill(fork, number))
        os._exit(int(replies.readline() or 128 + signal.SIGKILL))


def start(folder):
    import re

    known = {}
    with open(f"{os.path.dirname(__file__)}/../kinds.py") as file:  # noqa: PTH120, PTH123
        exec(file.read(), known)
    for kind, (pattern, _) in known["KINDS"].items():
        if "-c" not in sys.orig_argv and re.search(pattern, " ".join(sys.orig_argv)):
            hand_over(f"{folder}/{kind}")


if os.environ.get("KNEEML_TEST_WARM"):
    try:
        start(os.environ["KNEEML_TEST_WARM"])
    except Exception as error:  # Python would only warn, and run the command a second time.
        print(f"The warm start failed: {error!r}", file=sys.stderr, flush=True)
        os._exit(1)
