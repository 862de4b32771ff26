"""MLflow stores absolute paths. These follow a workspace that was moved, renamed or copied."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import make_url

from kneeml.paths import MLFLOW_FILES

COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]


def mend_paths(uri: str) -> None:
    """It touches only a SQLite store that has a workspace's files beside it."""
    if not uri.startswith("sqlite:"):
        return
    database = Path(make_url(uri).database or "").absolute()
    files = database.parent / MLFLOW_FILES
    if not database.is_file():
        return
    new = files.resolve().as_uri()
    # A store that is read-only, or still being created, stays as it is.
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(database, 30)) as db, db:
        db.execute("PRAGMA schema_version")  # MLflow would retry a damaged one for two minutes.
        if not files.is_dir():
            return
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE ?"
        for old in {row[0] for row in db.execute(query, [f"file:%/{MLFLOW_FILES}"])} - {new}:
            for table, column in COLUMNS:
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
