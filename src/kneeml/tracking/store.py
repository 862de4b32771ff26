"""The workspace's MLflow store, or the one that MLFLOW_TRACKING_URI names."""

import logging
import os
import sqlite3

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.db import upgrade
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.tracking.mlflow_internals import mend_paths
from kneeml.workspace import MLFLOW_FILES, Workspace


class Store(MlflowClient):
    """MLflow's client, which also knows the workspace that it serves."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(store_uri(workspace), store_uri(workspace))
        self.workspace = workspace


def existing_store(workspace: Workspace) -> Store:
    """Opening a store creates it, which commands that only read should not do."""
    if _is_absent(workspace):
        raise KneemlError(
            "No registry is here. Run this in a workspace, after `dvc repro`, or set "
            "MLFLOW_TRACKING_URI. The model called `starter` needs neither."
        )
    return open_store(workspace)


def store_uri(workspace: Workspace) -> str:
    # MLflow caches stores by URI, so it is absolute wherever the path can stand in one.
    path = str(workspace.home.database.absolute())
    if any(sign in path for sign in "%?#"):
        path = os.path.relpath(path)
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{path}"


def open_store(workspace: Workspace) -> Store:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    logging.getLogger("alembic").setLevel(logging.WARNING)
    if _is_absent(workspace):
        _create_database(workspace.home)
    try:
        mend_paths(store_uri(workspace))
        return Store(workspace)
    except sqlite3.DatabaseError:
        raise KneemlError(
            f"{store_uri(workspace).removeprefix('sqlite:///')} is damaged. Restore it from a "
            "backup. Or move it away: `dvc repro` then registers today's models again, without "
            "the history."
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


def _is_absent(workspace: Workspace) -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI") and not workspace.home.database.exists()


def _create_database(workspace: Workspace) -> None:
    """MLflow builds it in many steps, and never opens one whose building was interrupted."""
    with FileLock(workspace.store / "mlflow.db.lock"):
        if not workspace.database.exists():
            with replacing(workspace.database) as draft:
                upgrade([f"sqlite:///{os.path.relpath(draft)}"], standalone_mode=False)


def experiment_id(store: Store, name: str) -> str:
    if experiment := store.get_experiment_by_name(name):
        if experiment.lifecycle_stage == "deleted":
            store.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)
    files = store.workspace.home.root.resolve() / MLFLOW_FILES
    own = None if store.tracking_uri.startswith("http") else files.as_uri()
    # The kind decides which of its pages MLflow opens.
    kind = {"mlflow.experimentKind": "custom_model_development"}
    try:
        return store.create_experiment(name, os.environ.get("KNEEML_ARTIFACT_ROOT") or own, kind)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        return experiment_id(store, name)  # Another worker was quicker.


def aliases(store: Store, name: str) -> dict[str, str] | None:
    """Version numbers by alias, or None if no model has this name."""
    try:
        found = store.get_registered_model(name).aliases
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise
    return {alias: str(version) for alias, version in found.items()}


def champion(store: Store, name: str) -> ModelVersion | None:
    version = (aliases(store, name) or {}).get("champion")
    return store.get_model_version(name, version) if version else None
