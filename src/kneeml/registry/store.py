"""The workspace's MLflow store, or the one that MLFLOW_TRACKING_URI names."""

import logging
import os
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from kneeml.paths import STORE

DATABASE = Path("mlflow.db")


def store_exists() -> bool:
    """Opening a store creates it, which commands that only read should not do."""
    return "MLFLOW_TRACKING_URI" in os.environ or DATABASE.exists()


def open_store() -> MlflowClient:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    logging.getLogger("alembic").setLevel(logging.WARNING)
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{DATABASE}"
    return MlflowClient(uri, uri)


def experiment_id(client: MlflowClient, name: str) -> str:
    if experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)
    served = client.tracking_uri.startswith("http")
    return client.create_experiment(
        name, None if served else (STORE / "mlflow").absolute().as_uri()
    )


def aliases(client: MlflowClient, name: str) -> dict[str, str] | None:
    """Version numbers by alias, or None if no model has this name."""
    try:
        found = client.get_registered_model(name).aliases
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise
    return {alias: str(version) for alias, version in found.items()}


def champion(client: MlflowClient, name: str) -> ModelVersion | None:
    version = (aliases(client, name) or {}).get("champion")
    return client.get_model_version(name, version) if version else None
