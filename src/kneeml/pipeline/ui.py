"""`kneeml ui`: MLflow, Prefect and the process that runs the deployed flows."""

import json
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.pipeline.upgrade import require_current
from kneeml.registry.store import open_store, store_uri
from kneeml.workspace import Workspace
from kneeml.workspace.services import addresses_file, answers, prefect_environment, running

HOST, PATIENCE_SECONDS = "127.0.0.1", 240


def run_ui(workspace: Workspace, mlflow_port: int, prefect_port: int) -> None:
    """Until it is interrupted, or one of the three ends."""
    workspace.params()
    require_current(workspace)
    logs = workspace.store / "logs"
    if address := running(workspace, "prefect"):
        raise KneemlError(f"`kneeml ui` is already running here, at {address}. Open that.")
    remote = store_uri(workspace) if store_uri(workspace).startswith("http") else None
    mlflow = remote or _free_address(mlflow_port, "--mlflow-port")
    prefect = _free_address(prefect_port, "--prefect-port")
    # This creates the tables before two processes race to.
    open_store(workspace).search_experiments(max_results=1)
    environment = prefect_environment(workspace) | dict(os.environ)
    environment |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}",
        "PREFECT_API_URL": f"{prefect}/api",
        # The page then calls whichever address it was opened at, such as a tunnel's.
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_LOGGING_LEVEL": "INFO",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_BACKEND_STORE_URI": store_uri(workspace),
    }
    commands = {
        "mlflow": f"mlflow server --host {HOST} --port {mlflow_port} --workers 1",
        "prefect": f"prefect server start --host {HOST} --port {prefect_port}",
    }
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    print("Starting MLflow and Prefect.", flush=True)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        started = {
            name: stack.enter_context(_process(workspace, name, command, environment))
            for name, command in commands.items()
            if not (remote and name == "mlflow")
        }
        _wait(
            logs,
            started,
            lambda: answers("prefect", prefect) and bool(remote or answers("mlflow", mlflow)),
        )
        noted = {"workspace": str(workspace.store.resolve()), "mlflow": mlflow, "prefect": prefect}
        write_whole(addresses_file(workspace), json.dumps(noted))
        stack.callback(addresses_file(workspace).unlink, missing_ok=True)
        started["flows"] = stack.enter_context(
            _process(workspace, "flows", "flows.deploy", environment)
        )
        _wait(logs, started, lambda: "Deployed" in (logs / "flows.log").read_text())
        print(*_links(workspace, mlflow, prefect), sep="\n")
        print("Schedules fire while this runs. Ctrl+C stops it.", flush=True)
        _wait(logs, started, lambda: False, float("inf"))
    print("Stopped.")


def _links(workspace: Workspace, mlflow: str, prefect: str) -> list[str]:
    """MLflow's own first page is about tracing, and shows no run."""
    experiments = open_store(workspace).search_experiments(order_by=["name"])
    links = {
        f"Runs of {its.name}": f"{mlflow}/#/experiments/{its.experiment_id}/runs"
        for its in experiments
        if its.name != "Default"
    }
    links |= {"MLflow's registry": f"{mlflow}/#/models", "Prefect": f"{prefect}/deployments"}
    width = max(map(len, links)) + 2
    return [f"{f'{name}:':{width}}{link}" for name, link in links.items()]


def _free_address(port: int, flag: str) -> str:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        raise KneemlError(f"Port {port} is taken. Give another with {flag}.") from None
    return f"http://{HOST}:{port}"


def _wait(
    logs: Path,
    started: dict[str, psutil.Popen],
    done: Callable[[], bool],
    seconds: float = PATIENCE_SECONDS,
) -> None:
    deadline = time.monotonic() + seconds
    while not done():
        for name, process in started.items():
            if process.poll() is not None:
                raise KneemlError(f"The {name} process ended. {logs / name}.log says why.")
        if time.monotonic() > deadline:
            raise KneemlError(f"The servers did not start in {seconds} seconds. See {logs}.")
        time.sleep(0.5)


@contextmanager
def _process(
    workspace: Workspace, name: str, command: str, environment: dict[str, str]
) -> Iterator[psutil.Popen]:
    """In a session of its own, so that Ctrl+C stops the flows before their server."""
    (logs := workspace.store / "logs").mkdir(exist_ok=True)
    with (logs / f"{name}.log").open("w") as log:
        process = psutil.Popen(
            [sys.executable, "-m", *command.split()],
            cwd=workspace.root,
            env=environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        family: list[psutil.Process] = [process]
        with suppress(psutil.NoSuchProcess, ProcessLookupError, KeyboardInterrupt):
            family += process.children(recursive=True)
            os.killpg(process.pid, signal.SIGTERM)
            psutil.wait_procs(family, timeout=20)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
