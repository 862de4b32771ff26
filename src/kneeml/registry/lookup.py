"""Finding a model. A workspace's own registry is read directly, as MLflow takes seconds to load."""

import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from kneeml.paths import DATABASE, MLFLOW_FILES
from kneeml.serving.identity import KNEE

SET_ASIDE = "set_aside"
"""Marks a champion that a person replaced. The pipeline never promotes it again."""
_VERSION = """SELECT version, creation_time, source FROM model_versions
    WHERE name = :name AND current_stage != 'Deleted_Internal' AND version = coalesce(:number,
    (SELECT version FROM registered_model_aliases WHERE name = :name AND alias = :alias))"""
_TAGS = "SELECT key, value FROM model_version_tags WHERE name = ? AND version = ?"


@dataclass(frozen=True)
class LocalVersion:
    """Named as MLflow's `ModelVersion` names them."""

    version: int
    creation_timestamp: int
    source: str
    tags: dict[str, str]


def parse_model(model: str) -> tuple[str, str, str | None]:
    """A name or a `models:/` URI as a name, an alias, and a number that overrides the alias."""
    name, at, alias = model.removeprefix("models:/").partition("@")
    if not at and model.startswith("models:/") and "/" in name:
        name, number = name.split("/", 1)
        return name, "", number
    return name, alias if at else "champion", None


def local_version(model: str) -> LocalVersion | None:
    """None where only MLflow can tell."""
    name, alias, number = parse_model(model)
    if os.environ.get("MLFLOW_TRACKING_URI"):
        return None
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"file:{DATABASE}?mode=ro", uri=True)) as db,
    ):
        for row in db.execute(_VERSION, {"name": name, "alias": alias, "number": number}):
            return LocalVersion(row[0], row[1], row[2], dict(db.execute(_TAGS, [name, row[0]])))
    return None


def find_package(model: str) -> Path:
    """The folder of a registered name's champion, a `models:/` URI, or a folder."""
    if (Path(model) / KNEE).is_dir():
        return Path(model)
    if (version := local_version(model)) and version.source.startswith("file:"):
        package = MLFLOW_FILES / version.source.rpartition(f"/{MLFLOW_FILES}/")[2]
        if (package / KNEE).is_dir():
            return package
    from kneeml.registry.versions import find_version, package_of

    return package_of(*find_version(model))


def gate_results(tags: Mapping[str, str]) -> dict[str, str]:
    """Verdicts by check, from a version's tags."""
    return {key.removeprefix("gate."): tags[key] for key in sorted(tags) if key.startswith("gate.")}
