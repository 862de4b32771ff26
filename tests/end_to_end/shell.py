import base64
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest
from mlflow import MlflowClient

import kneeml  # noqa: F401 (turns telemetry off for the commands too)
from tests.warm import COLD

ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
for setting in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL"):
    ENVIRONMENT.pop(setting, None)
# .ci/run installs a wheel into an environment of its own, with no extras.
INSTALL = os.environ.get("KNEEML_TEST_INSTALL", sys.prefix)
INSTALLED = {"PATH": f"{INSTALL}/bin:{os.defpath}"} | COLD
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def run(folder, *command, succeeds=True, **settings):
    environment = ENVIRONMENT | settings
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == succeeds, output
    assert "Traceback" not in output, output
    assert "Internal error" not in output, output
    return output


def can_seal():
    return subprocess.call("unshare -rn true", shell=True) == 0


def run_sealed(folder, *command, **settings):
    """With no network but loopback, where the system allows it. See `attempts_to_reach_out`."""
    seal = ["unshare", "-rn", "python", Path(__file__).with_name("sealed.py")]
    # A warm start would run outside the seal.
    return run(folder, *seal * can_seal(), *command, **settings | COLD)


def attempts_to_reach_out(output):
    """One count for each sealed command in the output."""
    if not can_seal():
        pytest.skip("this system allows no network namespace")
    return list(map(int, re.findall(r"Attempts to reach out: (\d+)", output)))


@contextmanager
def started(folder, *command, output=None, **settings):
    """A process that is killed at the end, with its children."""
    process = subprocess.Popen(
        list(map(str, command)),
        cwd=folder,
        env=ENVIRONMENT | settings,
        stdout=output,
        stderr=output,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def until(condition, process, seconds=400, pause=0.1):
    """The condition's first true value, while the process lives."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert process.poll() is None
        with suppress(OSError):
            if value := condition():
                return value
        time.sleep(pause)
    raise TimeoutError


def program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), ENVIRONMENT["PATH"]]))
    if not found:
        (pytest.fail if "KNEEML_TEST_ALL" in os.environ else pytest.skip)(f"{name} is absent")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listens(port):
    socket.create_connection(("127.0.0.1", port)).close()
    return True


def call(url, body=None, method=None, tries=10):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    try:
        with DIRECT.open(request) as response:
            return json.loads(response.read().strip() or "null", parse_constant=_not_json)
    except urllib.error.HTTPError as error:
        # Prefect says so while its SQLite file is busy, and its own client tries again too.
        if error.code != 503 or not tries:
            raise
    time.sleep(2)
    return call(url, body, method, tries - 1)


def store(folder):
    return MlflowClient(*[f"sqlite:///{folder / 'mlflow.db'}"] * 2)


def stages_run(output):
    return set(re.findall(r"Running stage '(\w+)", output))


def as_text(data):
    return base64.b64encode(data).decode()


class Server:
    def __init__(self, process, port):
        self.process, self.port = process, port

    def __call__(self, *rows):
        url = f"http://127.0.0.1:{self.port}/invocations"
        return call(url, {"dataframe_records": rows})["predictions"]

    def send(self, body, headers=None):
        """The status and the body of the answer to any bytes."""
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            headers = {"Content-Type": "application/json"} | (headers or {})
            connection.request("POST", "/invocations", body, headers)
            response = connection.getresponse()
            return response.status, response.read().decode()


@contextmanager
def served(folder, model, **settings):
    """Start `mlflow models serve`. Calling what it gives with rows gives their answers."""
    port, uri = free_port(), model if model == "." or "/" in model else f"models:/{model}@champion"
    command = f"mlflow models serve -m {uri} --env-manager local -p {port}"
    with started(folder, *command.split(), **settings) as process:
        until(lambda: listens(port), process)
        yield Server(process, port)


def _not_json(constant):
    raise AssertionError(f"{constant} is not JSON")
