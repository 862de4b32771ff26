import base64
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import kneeml  # noqa: F401 (turns telemetry off for the commands too)

ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
ENVIRONMENT.pop("MLFLOW_TRACKING_URI", None)


def run(folder, *command, succeeds=True):
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == succeeds, output
    assert "Traceback" not in output, output
    return output


def stages_run(output):
    return set(re.findall(r"Running stage '(\w+)", output))


def as_text(data):
    return base64.b64encode(data).decode()


@contextmanager
def served(folder, model):
    """Start `mlflow models serve`, and give a function from rows to answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = f"mlflow models serve -m models:/{model}@champion --env-manager local -p {port}"
    server = subprocess.Popen(command.split(), cwd=folder, env=ENVIRONMENT, start_new_session=True)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(*rows):
        body = json.dumps({"dataframe_records": rows}).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}/invocations", body, headers)
        with opener.open(request) as response:
            return json.load(response, parse_constant=_not_json)["predictions"]

    try:
        for _ in range(240):
            assert server.poll() is None
            with suppress(OSError), opener.open(f"http://127.0.0.1:{port}/ping"):
                break
            time.sleep(0.5)
        yield post
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _not_json(constant):
    raise AssertionError(f"{constant} is not JSON")
