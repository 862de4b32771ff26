"""The workspace's MLflow store, or the one that MLFLOW_TRACKING_URI names."""

import logging
import os
import sqlite3
from pathlib import Path

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.db import upgrade
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.paths import DATABASE, MLFLOW_FILES, STORE
from kneeml.registry.moving import mend_paths


def existing_store() -> MlflowClient:
    """Opening a store creates it, which commands that only read should not do."""
    if not os.environ.get("MLFLOW_TRACKING_URI") and not DATABASE.exists():
        raise KneemlError(
            "No registry is here. Run this in a workspace, after `dvc repro`, or set "
            "MLFLOW_TRACKING_URI."
        )
    return open_store()


def store_uri() -> str:
    # MLflow caches stores by URI, so it is absolute wherever the path can stand in one.
    path = DATABASE if {*"%?#"} & {*str(Path.cwd())} else DATABASE.absolute()
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{path}"


def open_store() -> MlflowClient:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    logging.getLogger("alembic").setLevel(logging.WARNING)
    if not os.environ.get("MLFLOW_TRACKING_URI") and not DATABASE.exists():
        _create_database()
    try:
        mend_paths(store_uri())
        return MlflowClient(store_uri(), store_uri())
    except sqlite3.DatabaseError:
        raise KneemlError(
            f"{store_uri().removeprefix('sqlite:///')} is damaged. Restore it from a backup. Or "
            "move it away: `dvc repro` then registers today's models again, without the history."
        ) from None
    except MlflowException as error:
        if "database schema" not in error.message:
            raise
        raise KneemlError(
            f"The registry was written by another MLflow than this one, {mlflow.__version__}. If "
            "that one was newer, install it here. If it was older, back the registry up and run "
            f"`mlflow db upgrade {_shown_uri()}`."
        ) from None


def _shown_uri() -> str:
    """A server's address can hold a password."""
    return (
        '"$MLFLOW_TRACKING_URI"' if os.environ.get("MLFLOW_TRACKING_URI") else "sqlite:///mlflow.db"
    )


def _create_database() -> None:
    """MLflow builds it in many steps, and never opens one whose building was interrupted."""
    with FileLock(STORE / f"{DATABASE}.lock"):
        if not DATABASE.exists():
            with replacing(DATABASE) as draft:
                upgrade([f"sqlite:///{draft}"], standalone_mode=False)


def experiment_id(client: MlflowClient, name: str) -> str:
    if experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)
    own = None if client.tracking_uri.startswith("http") else MLFLOW_FILES.absolute().as_uri()
    # The kind decides which of its pages MLflow opens.
    kind = {"mlflow.experimentKind": "custom_model_development"}
    try:
        return client.create_experiment(name, os.environ.get("KNEEML_ARTIFACT_ROOT") or own, kind)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        return experiment_id(client, name)  # Another worker was quicker.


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
