"""Prefect flows. Prefect reads its settings when it is imported, so they are made here."""

import os

from kneeml.paths import STORE

for key, value in {
    "PREFECT_HOME": str((STORE / "prefect").absolute()),
    "PREFECT_LOGGING_LEVEL": "WARNING",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120",
    # The server has no login, and by default lets any web page call it.
    "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "http://127.0.0.1",
}.items():
    os.environ.setdefault(key, value)
STORE.mkdir(exist_ok=True)
