"""Registered versions, and where their files are."""

import hashlib
import json
import re
from dataclasses import asdict
from pathlib import Path

from mlflow.artifacts import download_artifacts
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from kneeml.data.placements import read_placements
from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.prediction.packages import settings_of, stated_id
from kneeml.registry.mlflow_internals import parse_model
from kneeml.registry.runs import find_run
from kneeml.registry.store import Store, aliases, existing_store
from kneeml.training.record import RunRecord
from kneeml.workspace import Workspace
from kneeml.workspace.key import require_key
from kneeml.workspace.params.base import NAME_PATTERN

TO_REBUILD = ("params.yaml", "dvc.lock", "data.dvc", "corrections.dvc")


def register(store: Store, name: str, package: Path, record: RunRecord) -> ModelVersion:
    """The version with this package's id, which is created if there is none."""
    if aliases(store, name) is None:
        store.create_registered_model(name, description="For research, not for diagnosis.")
    model_id = stated_id(package)
    if found := store.search_model_versions(f"name = '{name}' and tags.model_id = '{model_id}'"):
        return store.get_model_version(name, found[0].version)
    run_id = find_run(store, record)
    store.log_artifacts(run_id, str(package), f"{model_id}/model")
    store.log_dict(run_id, asdict(record), f"{model_id}/run.json")
    for file in (
        package.with_name("weights.safetensors"),
        *map(store.workspace.root.joinpath, TO_REBUILD),
    ):
        if file.exists():
            store.log_artifact(run_id, file, model_id)
    for path in store.workspace.root.glob("splits/*.json"):
        # One that has not been upgraded holds ids.
        keyed = read_placements(path, require_key(store.workspace)).to_json()
        store.log_text(run_id, keyed, f"{model_id}/splits/{path.name}")
    source = f"{store.get_run(run_id).info.artifact_uri}/{model_id}/model"
    tags = {"model_id": model_id, "phantom": json.dumps(settings_of(package).phantom)}
    return store.create_model_version(name, source, run_id, tags)


def require_free_name(workspace: Workspace, name: str, option: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name) or name == "starter":
        raise KneemlError(f"{option} {name}: use a-z, then a-z, 0-9, - and _, and not `starter`.")
    if name in workspace.params().models:
        raise KneemlError(
            f"The pipeline trains {name}, and would replace it. Give another {option}."
        )


def package_of(store: Store, version: ModelVersion) -> Path:
    """The version's folder, with its torch weights beside it. A remote one is fetched once."""
    kept, _, folder = str(version.source).rpartition("/")
    fetched = (
        store.workspace.home.store / "fetched" / hashlib.sha256(kept.encode()).hexdigest()[:16]
    )
    try:
        if kept.startswith("file:"):
            return Path(download_artifacts(kept), folder)
        if not fetched.exists():
            with replacing(fetched) as draft:
                into, uri = str(draft.with_name("download")), store.tracking_uri
                found = Path(download_artifacts(kept, dst_path=into, tracking_uri=uri))
                (found / folder).stat()
                found.rename(draft)
        return fetched / folder
    except (MlflowException, FileNotFoundError):
        raise KneemlError(
            f"The files of {version.name} version {version.version} are not at {version.source}. "
            "Put them back there. If workspaces share this registry, set KNEEML_ARTIFACT_ROOT in "
            "each."
        ) from None


def find_version(workspace: Workspace, model: str) -> tuple[Store, ModelVersion]:
    name, alias, number = parse_model(model)
    store = existing_store(workspace)
    try:
        if number:
            return store, store.get_model_version(name, number)
        return store, store.get_model_version_by_alias(name, alias)
    except MlflowException as error:
        if error.error_code == "INTERNAL_ERROR":
            raise
        wanted = f"version {number}" if number else alias
        remedy = "See `kneeml models`."
        if held := (aliases(store, name) or {}).get("challenger"):
            remedy = (
                f"Version {held} failed the gate: to use it, name models:/{name}/{held}. {remedy}"
            )
        raise KneemlError(f"The registry has no {wanted} of {name}. {remedy}") from None
