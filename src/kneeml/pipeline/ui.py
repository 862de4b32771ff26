"""`kneeml ui`: MLflow, Prefect and the process that runs the deployed flows."""

import json
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

import psutil

from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.pipeline.lock import require_current
from kneeml.pipeline.processes import log_file, started
from kneeml.registry.store import open_store, store_uri
from kneeml.workspace import Workspace
from kneeml.workspace.services import addresses_file, answers, prefect_environment, running

HOST, PATIENCE_SECONDS = "127.0.0.1", 240
DEPLOYED = "Deployed."
"""What flows/deploy.py prints once the flows can be run."""


def run_ui(workspace: Workspace, mlflow_port: int, prefect_port: int) -> None:
    """Until it is interrupted, or one of the three ends."""
    workspace.params()
    require_current(workspace)
    if address := running(workspace, "prefect"):
        raise KneemlError(f"`kneeml ui` is already running here, at {address}. Open that.")
    is_remote = (uri := store_uri(workspace)).startswith("http")
    mlflow = uri if is_remote else _free_address(mlflow_port, "--mlflow-port")
    prefect = _free_address(prefect_port, "--prefect-port")
    # This creates the tables before two processes race to.
    open_store(workspace).search_experiments(max_results=1)
    environment = prefect_environment(workspace) | dict(os.environ)
    environment |= {
        "PREFECT_API_URL": f"{prefect}/api",
        # The page then calls whichever address it was opened at, such as a tunnel's.
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_LOGGING_LEVEL": "INFO",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_BACKEND_STORE_URI": uri,
    }
    stack, processes = ExitStack(), dict[str, psutil.Popen]()

    def start(name: str, command: str) -> None:
        with log_file(workspace, name).open("w") as log:
            # In a session of its own, so that Ctrl+C stops the flows before their server.
            options = {"stdout": log, "stderr": log, "start_new_session": True}
            process = started(workspace, command.split(), environment, **options)
            processes[name] = stack.enter_context(process)

    def wait(done: Callable[[], bool], seconds: float = PATIENCE_SECONDS) -> None:
        deadline, logs = time.monotonic() + seconds, workspace.store / "logs"
        while not done():
            for name, process in processes.items():
                if process.poll() is not None:
                    raise KneemlError(f"The {name} process ended. {logs / name}.log says why.")
            if time.monotonic() > deadline:
                raise KneemlError(f"The servers did not start in {seconds} seconds. See {logs}.")
            time.sleep(0.5)

    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    print("Starting MLflow and Prefect.", flush=True)
    with suppress(KeyboardInterrupt), stack:
        if not is_remote:
            start("mlflow", f"mlflow server --host {HOST} --port {mlflow_port} --workers 1")
        start("prefect", f"prefect server start --host {HOST} --port {prefect_port}")
        wait(lambda: answers("prefect", prefect) and (is_remote or answers("mlflow", mlflow)))
        noted = {"workspace": str(workspace.store.resolve()), "mlflow": mlflow, "prefect": prefect}
        write_whole(addresses_file(workspace), json.dumps(noted))
        stack.callback(addresses_file(workspace).unlink, missing_ok=True)
        start("flows", "flows.deploy")
        wait(lambda: DEPLOYED in log_file(workspace, "flows").read_text())
        print(*_links(workspace, mlflow, prefect), sep="\n")
        print("Schedules fire while this runs. Ctrl+C stops it.", flush=True)
        wait(lambda: False, float("inf"))
    print("Stopped.")


def mlflow_link(address: str, page: str) -> str:
    """MLflow otherwise opens in its GenAI mode, whose menu has no runs and no registry."""
    return f"{address}/#/{page}?workflowType=machine_learning"


def _links(workspace: Workspace, mlflow: str, prefect: str) -> list[str]:
    """MLflow's own first page is about tracing, and shows no run."""
    experiments = open_store(workspace).search_experiments(order_by=["name"])
    links = {
        f"Runs of {experiment.name}": mlflow_link(
            mlflow, f"experiments/{experiment.experiment_id}/runs"
        )
        for experiment in experiments
        if experiment.name != "Default"
    }
    links |= {
        "MLflow's registry": mlflow_link(mlflow, "models"),
        "Prefect": f"{prefect}/deployments",
    }
    width = max(map(len, links)) + 2
    return [f"{f'{name}:':{width}}{link}" for name, link in links.items()]


def _free_address(port: int, flag: str) -> str:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        raise KneemlError(f"Port {port} is taken. Give another with {flag}.") from None
    return f"http://{HOST}:{port}"
