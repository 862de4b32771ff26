"""From knee images to validated, registered, served models. For research, not for diagnosis."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from kneeml.errors import KneemlError
from kneeml.runtime import imaging as imaging  # Guards every later import of pydicom.

if TYPE_CHECKING:
    from kneeml.api import Model, load_model

__all__ = ["KneemlError", "Model", "load_model"]

# These libraries read their switches when imported, and child processes inherit them.
os.environ.update(
    DO_NOT_TRACK="1",
    DVC_NO_ANALYTICS="1",
    GX_ANALYTICS_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
    ORT_DISABLE_TELEMETRY="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)
# Beside a busy process, torch's threads would spend most of their time spinning for each other.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def __getattr__(name: str) -> Any:
    # On first use, so that commands start quickly.
    if name not in __all__:
        raise AttributeError(f"kneeml has no {name}")
    return getattr(import_module("kneeml.api"), name)
