"""The workspace's MLflow store, or the one that MLFLOW_TRACKING_URI names."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.db import upgrade
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException

from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.registry.mlflow_internals import (
    FILES_SUFFIX,
    has_no_registry,
    mend_paths,
    require_registry,
    sqlite_file,
)
from kneeml.workspace import MLFLOW_FILES, Workspace

NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")


class Store(MlflowClient):
    """MLflow's client, which also knows the workspace that it serves."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(store_uri(workspace), store_uri(workspace))
        self.workspace = workspace

    def aliases(self, name: str) -> dict[str, str]:
        """Version numbers by alias. A name that no model has gives none."""
        with unless(*NOT_FOUND):
            return {alias: str(n) for alias, n in self.get_registered_model(name).aliases.items()}
        return {}


@contextmanager
def unless(*codes: str) -> Iterator[None]:
    """Suppress MLflow's errors with these codes."""
    try:
        yield
    except MlflowException as error:
        if error.error_code not in codes:
            raise


def existing_store(workspace: Workspace) -> Store:
    """Opening a store creates it, which commands that only read should not do."""
    require_registry(workspace)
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
    if has_no_registry(workspace):
        # MLflow builds it in many steps, and never opens one whose building was interrupted.
        with FileLock(workspace.home.store / "mlflow.db.lock"):
            if has_no_registry(workspace):
                with replacing(workspace.home.database) as draft:
                    upgrade([f"sqlite:///{os.path.relpath(draft)}"], standalone_mode=False)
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
        # A server's address can hold a password.
        is_shared = os.environ.get("MLFLOW_TRACKING_URI")
        shown = '"$MLFLOW_TRACKING_URI"' if is_shared else "sqlite:///mlflow.db"
        raise KneemlError(
            f"The registry was written by another MLflow than this one, {mlflow.__version__}. If "
            "that one was newer, install it here. If it was older, back the registry up and run "
            f"`mlflow db upgrade {shown}`."
        ) from None


def experiment_id(store: Store, name: str) -> str:
    """Of the experiment that a model's runs are logged to, which is created if there is none."""
    root, default = os.environ.get("KNEEML_ARTIFACT_ROOT"), _default_files(store)
    if default and not root and sqlite_file(store.tracking_uri):
        default.mkdir(parents=True, exist_ok=True)
        mend_paths(store.tracking_uri)
    experiment = store.get_experiment_by_name(name)
    if experiment and experiment.lifecycle_stage == "deleted":
        store.restore_experiment(experiment.experiment_id)
    if experiment and not _is_in_another_workspace(store, experiment):
        return str(experiment.experiment_id)
    if not root:
        _require_sole_workspace(store, experiment)
    elif experiment:
        # MLflow cannot change where an experiment keeps its files.
        earlier = f"{name} (earlier runs, {experiment.experiment_id})"
        store.rename_experiment(experiment.experiment_id, earlier)
        print(f"New runs go to KNEEML_ARTIFACT_ROOT. The others are in the experiment `{earlier}`.")
    if default and not root:
        default.mkdir(parents=True, exist_ok=True)
        root = default.as_uri()
    # The kind decides which of its pages MLflow opens.
    kind = {"mlflow.experimentKind": "custom_model_development"}
    with unless("RESOURCE_ALREADY_EXISTS"):
        return store.create_experiment(name, root, kind)
    return experiment_id(store, name)  # Another worker was quicker.


def _default_files(store: Store) -> Path | None:
    """Beside a SQLite file, where all its users reach them. An MLflow server chooses for itself."""
    if store.tracking_uri.startswith("http"):
        return None
    database = sqlite_file(store.tracking_uri)
    return ((database.parent if database else store.workspace.home.root) / MLFLOW_FILES).resolve()


def _is_in_another_workspace(store: Store, experiment: Experiment) -> bool:
    location, default = str(experiment.artifact_location), _default_files(store)
    if not default or not (location.startswith("file:") and location.endswith(FILES_SUFFIX)):
        return False
    ours = [default, (store.workspace.home.root / MLFLOW_FILES).resolve()]
    # A workspace on another machine can have the same path as this one.
    allowed = [folder.as_uri() for folder in ours if folder.is_dir()]
    return location not in [*allowed, os.environ.get("KNEEML_ARTIFACT_ROOT")]


def _require_sole_workspace(store: Store, experiment: Experiment | None) -> None:
    """Files in one workspace's folder are out of reach for the others, and go when it goes."""
    # A new experiment beside a SQLite file is in everyone's reach.
    others = [] if sqlite_file(store.tracking_uri) else store.search_experiments()
    for other in [experiment] if experiment else others:
        if _is_in_another_workspace(store, other):
            raise KneemlError(
                f"This registry keeps the files of {other.name} in another workspace, at "
                f"{other.artifact_location}. In each workspace that shares it, set "
                "KNEEML_ARTIFACT_ROOT to a folder or an s3:// address that all of them reach."
            )
