"""Registered versions, and where their files are."""

import json
from pathlib import Path

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from kneeml.errors import KneemlError
from kneeml.registry.contents import KNEE, stated_id
from kneeml.registry.record import RunRecord
from kneeml.registry.runs import find_run
from kneeml.registry.store import aliases, open_store, store_exists
from kneeml.serving.settings import Settings


def register(client: MlflowClient, name: str, package: Path, record: RunRecord) -> ModelVersion:
    """The version with this package's id, which is created if there is none."""
    if aliases(client, name) is None:
        client.create_registered_model(name, description="For research, not for diagnosis.")
    model_id = stated_id(package)
    if found := client.search_model_versions(f"name = '{name}' and tags.model_id = '{model_id}'"):
        return client.get_model_version(name, found[0].version)
    run_id = find_run(client, record)
    client.log_artifacts(run_id, str(package), f"{model_id}/model")
    for name_beside in ("weights.safetensors", "run.json"):  # For explanations.
        if (file := package.with_name(name_beside)).exists():
            client.log_artifact(run_id, file, model_id)
    source = f"{client.get_run(run_id).info.artifact_uri}/{model_id}/model"
    tags = {"model_id": model_id, "phantom": json.dumps(Settings.load(package / KNEE).phantom)}
    return client.create_model_version(name, source, run_id, tags)


def package_of(client: MlflowClient, version: ModelVersion) -> Path:
    """The version's folder, with its torch weights beside it. Only a remote store's is copied."""
    try:
        kept, _, folder = str(version.source).rpartition("/")
        return Path(download_artifacts(kept, tracking_uri=client.tracking_uri), folder)
    except (MlflowException, OSError):
        raise KneemlError(
            f"The files of {version.name} version {version.version} are not at {version.source}. "
            "Put them back there."
        ) from None


def find_package(model: str) -> Path:
    """The folder of a registered name's champion, a `models:/` URI, or a folder."""
    if (Path(model) / KNEE).is_dir():
        return Path(model)
    name, alias, number = model.removeprefix("models:/"), "champion", ""
    if "@" in name:
        name, alias = name.split("@", 1)
    elif model.startswith("models:/") and "/" in name:
        name, number = name.split("/", 1)
    if not store_exists():
        raise KneemlError(
            f"{model} is no model's folder, and no registry is here. Run this in a workspace, "
            "after `dvc repro`, or set MLFLOW_TRACKING_URI."
        )
    client = open_store()
    try:
        if number:
            return package_of(client, client.get_model_version(name, number))
        return package_of(client, client.get_model_version_by_alias(name, alias))
    except MlflowException:
        raise KneemlError(
            f"The registry has no {number or alias} version of {name}. See `kneeml models`."
        ) from None
