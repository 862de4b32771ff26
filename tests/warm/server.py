"""Import one kind's libraries, and run each command that is handed over in a fork."""

import atexit
import fcntl
import gc
import json
import os
import resource
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
import traceback
from importlib import import_module
from pathlib import Path

from kinds import KINDS


def serve(listener, libraries):
    """Until standard input ends, as it does with pytest. In a fork, it gives the connection."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        if libraries:
            load(libraries)
            libraries = None
        line, _ = listener.accept()
        if not os.fork():
            listener.close()
            return line
        line.close()
    os._exit(0)


def load(libraries):
    handler = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    gc.disable()
    for name in libraries.split():
        import_module(name)
    assert "kneeml" not in sys.modules, "each command must import its own release"
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, handler)


def take_the_place_of(line):
    """Become what the process at the other end is. Gives its arguments."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    *streams, lifeline = socket.recv_fds(line, 1, 4)[1]
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    request = json.loads(line.makefile().readline())
    # When that process ends, its pipe closes, and the kernel kills this one and its children.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    line.sendall(b"%d\n" % os.getpid())

    os.chdir(request["folder"])
    os.environ.clear()
    os.environ.update(request["environment"])
    os.umask(request["mask"])
    resource.setrlimit(resource.RLIMIT_FSIZE, request["file_size"])
    sys.path[:] = request["path"]
    tempfile.tempdir = None
    sys.modules["numpy"].random.seed()
    return request["words"]


def run(words):
    """As Python would. Gives the exit status."""
    flags = set()
    while words[0] in ("-B", "-P", "-u"):
        flags.add(words.pop(0))
    sys.dont_write_bytecode = "-B" in flags or bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
    is_module = words[0] == "-m"
    sys.argv[:] = words[is_module:]
    if "-P" not in flags:
        sys.path.insert(0, str(Path.cwd() if is_module else Path(words[0]).resolve().parent))
    try:
        if is_module:
            runpy.run_module(words[1], run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(words[0], run_name="__main__")
    except SystemExit as end:
        if isinstance(end.code, int | None):
            return end.code or 0
        print(end.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


if __name__ == "__main__":
    line = serve(socket.socket(fileno=int(sys.argv[2])), KINDS[sys.argv[1]][1])
    status = run(take_the_place_of(line))
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    line.sendall(b"%d\n" % status)
    os._exit(status)
