"""Registered versions, and where their files are."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.paths import STORE
from kneeml.registry.lookup import parse_model
from kneeml.registry.record import RunRecord
from kneeml.registry.runs import find_run
from kneeml.registry.store import aliases, existing_store
from kneeml.serving.identity import KNEE, stated_id
from kneeml.serving.settings import Settings

TO_REBUILD = ("params.yaml", "dvc.lock", "data.dvc")


def register(client: MlflowClient, name: str, package: Path, record: RunRecord) -> ModelVersion:
    """The version with this package's id, which is created if there is none."""
    if aliases(client, name) is None:
        client.create_registered_model(name, description="For research, not for diagnosis.")
    model_id = stated_id(package)
    if found := client.search_model_versions(f"name = '{name}' and tags.model_id = '{model_id}'"):
        return client.get_model_version(name, found[0].version)
    run_id = find_run(client, record)
    client.log_artifacts(run_id, str(package), f"{model_id}/model")
    client.log_dict(run_id, asdict(record), f"{model_id}/run.json")
    for file in (package.with_name("weights.safetensors"), *map(Path, TO_REBUILD)):
        if file.exists():
            client.log_artifact(run_id, file, model_id)
    source = f"{client.get_run(run_id).info.artifact_uri}/{model_id}/model"
    tags = {"model_id": model_id, "phantom": json.dumps(Settings.load(package / KNEE).phantom)}
    return client.create_model_version(name, source, run_id, tags)


def package_of(client: MlflowClient, version: ModelVersion) -> Path:
    """The version's folder, with its torch weights beside it. A remote one is fetched once."""
    kept, _, folder = str(version.source).rpartition("/")
    fetched = STORE / "fetched" / hashlib.sha256(kept.encode()).hexdigest()[:16]
    try:
        if kept.startswith("file:"):
            return Path(download_artifacts(kept), folder)
        if not fetched.exists():
            with replacing(fetched) as draft:
                into, uri = str(draft.with_name("download")), client.tracking_uri
                found = Path(download_artifacts(kept, dst_path=into, tracking_uri=uri))
                (found / folder).stat()
                found.rename(draft)
        return fetched / folder
    except (MlflowException, FileNotFoundError):
        raise KneemlError(
            f"The files of {version.name} version {version.version} are not at {version.source}. "
            "Put them back there."
        ) from None


def find_version(model: str) -> tuple[MlflowClient, ModelVersion]:
    name, alias, number = parse_model(model)
    client = existing_store()
    try:
        if number:
            return client, client.get_model_version(name, number)
        return client, client.get_model_version_by_alias(name, alias)
    except MlflowException as error:
        if error.error_code == "INTERNAL_ERROR":
            raise
        wanted = f"version {number}" if number else alias
        raise KneemlError(f"The registry has no {wanted} of {name}. See `kneeml models`.") from None
