"""All that reaches past MLflow's public interface, into its SQLite tables and its registry plugins.

pyproject.toml bounds MLflow's version for this file, and for the server's guard in serving/.
"""

import os
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kneeml.errors import KneemlError
from kneeml.workspace import MLFLOW_FILES, Workspace

FILES_SUFFIX = f"/{MLFLOW_FILES.as_posix()}"
_VERSION = """SELECT cast(version AS text), creation_time, source FROM model_versions
    WHERE name = :name AND current_stage != 'Deleted_Internal' AND version = coalesce(:number,
    (SELECT version FROM registered_model_aliases WHERE name = :name AND alias = :alias))"""
_TAGS = "SELECT key, value FROM model_version_tags WHERE name = ? AND version = ?"
_PATH_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


@dataclass(frozen=True)
class LocalVersion:
    """The part of a `Version` that needs no MLflow."""

    number: str
    registered_at: int
    source: str
    tags: dict[str, str]


def parse_model(model: str) -> tuple[str, str, str | None]:
    """A name or a `models:/` URI as a name, an alias, and a number that overrides the alias."""
    name, at, alias = model.removeprefix("models:/").partition("@")
    if not at and model.startswith("models:/") and "/" in name:
        name, number = name.split("/", 1)
        return name, "", number
    return name, alias if at else "champion", None


def has_no_registry(workspace: Workspace) -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI") and not workspace.home.database.exists()


def require_registry(workspace: Workspace, cause: str = "") -> None:
    if has_no_registry(workspace):
        raise KneemlError(
            f"{cause}No registry is here. Run this in a workspace, after `dvc repro`, or set "
            "MLFLOW_TRACKING_URI. The model called `starter` needs neither."
        )


def local_version(workspace: Workspace, model: str) -> LocalVersion | None:
    """Read directly, since MLflow takes seconds to load. None where only MLflow can tell."""
    name, alias, number = parse_model(model)
    if os.environ.get("MLFLOW_TRACKING_URI"):
        return None
    uri = f"{workspace.home.database.absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as db:
        for row in db.execute(_VERSION, {"name": name, "alias": alias, "number": number}):
            return LocalVersion(row[0], row[1], row[2], dict(db.execute(_TAGS, [name, row[0]])))
    return None


def sqlite_file(uri: str) -> Path | None:
    if not uri.startswith("sqlite:"):
        return None
    from sqlalchemy import make_url  # It is slow to load, and predicting does without it.

    return Path(make_url(uri).database or "").absolute()


def mend_paths(uri: str) -> None:
    """MLflow stores absolute paths. This makes them follow a workspace that was moved or copied.

    It touches only a SQLite store that has its files beside it. One that lies in no workspace may
    also have files elsewhere, so there it mends only those that it finds.
    """
    if not (database := sqlite_file(uri)) or not database.is_file():
        return
    files = database.parent / MLFLOW_FILES
    is_workspace = Workspace(database.parent).params_file.exists()
    new = files.resolve().as_uri()
    # A store that is read-only, or still being created, stays as it is.
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(database, 30)) as db, db:
        db.execute("PRAGMA schema_version")  # MLflow would retry a damaged one for two minutes.
        if not files.is_dir():
            return
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE ?"
        for old in {row[0] for row in db.execute(query, [f"file:%{FILES_SUFFIX}"])} - {new}:
            runs = db.execute("SELECT run_uuid FROM runs WHERE instr(artifact_uri, ?) = 1", [old])
            if not is_workspace and not any((files / run).is_dir() for (run,) in runs.fetchall()):
                continue
            for table, column in _PATH_COLUMNS:
                db.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column}, :old) = 1",
                    {"old": old, "new": new},
                )


def registry_store(store_uri: str, **_: Any) -> Any:
    """MLflow's own SQLite registry. As a plugin, it also mends before `mlflow models serve`."""
    from mlflow.tracking._model_registry.utils import _get_sqlalchemy_store

    mend_paths(store_uri)
    return _get_sqlalchemy_store(store_uri)
