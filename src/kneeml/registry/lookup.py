"""Finding a model by what a user calls it."""

from pathlib import Path

from kneeml.prediction.packages import STARTER
from kneeml.registry.mlflow_internals import local_version, require_registry
from kneeml.runtime.bundle import BUNDLE
from kneeml.workspace import MLFLOW_FILES, Workspace

SET_ASIDE = "set_aside"
"""Marks a champion that a person replaced. The pipeline never promotes it again."""


def find_package(workspace: Workspace, model: str) -> Path:
    """The folder of a registered name's champion, a `models:/` URI, a folder, or `starter`."""
    home = workspace.home.root
    if (home / model / BUNDLE).is_dir():
        return home / model
    if (version := local_version(workspace, model)) and version.source.startswith("file:"):
        package = home / MLFLOW_FILES / version.source.rpartition(f"/{MLFLOW_FILES}/")[2]
        if (package / BUNDLE).is_dir():
            return package
    if is_starter(workspace, model):
        return STARTER
    require_registry(workspace, f"{model} is no exported model's folder. ")
    # MLflow takes seconds to load, and is not in the light install.
    from kneeml.registry.versions import find_version

    return find_version(workspace, model).package()


def is_starter(workspace: Workspace, model: str) -> bool:
    """A user's own champion of that name comes first."""
    return model == "starter" and not local_version(workspace, model)


def is_registered(workspace: Workspace, model: str) -> bool:
    """Of a model that `find_package` has found."""
    return not (workspace.home.root / model / BUNDLE).is_dir() and not is_starter(workspace, model)
