"""Where MLflow and Prefect listen, and Prefect's settings."""

import json
import urllib.request
from pathlib import Path

from kneeml.workspace import Workspace

# A proxy from the environment could not reach this machine's loopback.
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
HEALTH = {"mlflow": "/health", "prefect": "/api/health"}


def answers(service: str, address: str) -> bool:
    try:
        with _DIRECT.open(address + HEALTH[service], timeout=5):
            return True
    except OSError:
        return False


def addresses_file(workspace: Workspace) -> Path:
    return workspace.store / "ui.json"


def running(workspace: Workspace, service: str) -> str | None:
    """Its address, if this workspace's `kneeml ui` is up."""
    file = addresses_file(workspace)
    noted = json.loads(file.read_text()) if file.exists() else {}
    ours = noted.get("workspace") == str(workspace.store.resolve())
    return noted[service] if ours and answers(service, noted[service]) else None


def prefect_environment(workspace: Workspace) -> dict[str, str]:
    """Without `kneeml ui`, each flow starts a temporary server on the same database."""
    (home := (workspace.store / "prefect").absolute()).mkdir(parents=True, exist_ok=True)
    address = running(workspace, "prefect")
    return ({"PREFECT_API_URL": f"{address}/api"} if address else {}) | {
        "PREFECT_HOME": str(home),
        "PREFECT_LOGGING_LEVEL": "WARNING",
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120",
        # The server has no login, and by default lets any web page call it.
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "http://127.0.0.1",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }
