"""Registered versions: their tags, and where their files are."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from mlflow.artifacts import download_artifacts
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from kneeml.data.placements import read_placements
from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.prediction.packages import is_intact, settings_of, stated_id
from kneeml.registry.gate_tags import GateRecord
from kneeml.registry.lineage import ORIGINS
from kneeml.registry.mlflow_internals import parse_model
from kneeml.registry.runs import find_run
from kneeml.registry.store import NOT_FOUND, Store, existing_store, unless
from kneeml.training.record import RunRecord
from kneeml.workspace import Workspace
from kneeml.workspace.key import require_key
from kneeml.workspace.params.base import NAME_PATTERN

TO_REBUILD = ("params.yaml", "dvc.lock", "data.dvc", "corrections.dvc")


class Version:
    """Its tags are those that it had when it was read, with the changes made through it."""

    def __init__(self, store: Store, stored: ModelVersion) -> None:
        self.store, self.name, self.number = store, stored.name, str(stored.version)
        self.tags, self.run_id, self.source = dict(stored.tags), stored.run_id, str(stored.source)
        self.registered_at = stored.creation_timestamp

    @staticmethod
    def get(store: Store, name: str, number: str) -> "Version":
        return Version(store, store.get_model_version(name, number))

    def tag(self, tags: Mapping[str, object]) -> None:
        for key, value in tags.items():
            self.store.set_model_version_tag(self.name, self.number, key, str(value))
            self.tags[key] = str(value)

    def untag(self, key: str) -> None:
        self.store.delete_model_version_tag(self.name, self.number, key)
        self.tags.pop(key, None)

    @property
    def gate(self) -> GateRecord:
        return GateRecord.from_tags(self.tags)

    def is_champion(self) -> bool:
        return self.store.aliases(self.name).get("champion") == self.number

    def is_intact(self) -> bool:
        with suppress(KneemlError):
            return is_intact(self.package())
        return False

    def package(self) -> Path:
        """Its folder, with its torch weights beside it. A remote one is fetched once."""
        uri, _, folder = self.source.rpartition("/")
        cache = self.store.workspace.home.store / "fetched"
        fetched = cache / hashlib.sha256(uri.encode()).hexdigest()[:16]
        try:
            if uri.startswith("file:"):
                return Path(download_artifacts(uri), folder)
            if not fetched.exists():
                with replacing(fetched) as draft:
                    into, server = str(draft.with_name("download")), self.store.tracking_uri
                    download = Path(download_artifacts(uri, dst_path=into, tracking_uri=server))
                    (download / folder).stat()
                    download.rename(draft)
            return fetched / folder
        except (MlflowException, FileNotFoundError):
            raise KneemlError(
                f"The files of {self.name} version {self.number} are not at {self.source}. Put "
                "them back there. If workspaces share this registry, set KNEEML_ARTIFACT_ROOT in "
                "each."
            ) from None


def versions_of(store: Store, name: str) -> list[Version]:
    """Oldest first."""
    stored = store.search_model_versions(f"name = '{name}'", order_by=["version_number"])
    return [Version(store, version) for version in stored]


def register(store: Store, name: str, package: Path, record: RunRecord) -> Version:
    """The version with this package's id, which is created if there is none."""
    with unless("RESOURCE_ALREADY_EXISTS"):
        store.create_registered_model(name, description="For research, not for diagnosis.")
    model_id, root = stated_id(package), store.workspace.root
    if same := store.search_model_versions(f"name = '{name}' and tags.model_id = '{model_id}'"):
        return Version(store, same[0])
    run_id = find_run(store, record)
    store.log_artifacts(run_id, str(package), f"{model_id}/model")
    store.log_dict(run_id, asdict(record), f"{model_id}/run.json")
    for file in (package.with_name("weights.safetensors"), *map(root.joinpath, TO_REBUILD)):
        if file.exists():
            store.log_artifact(run_id, file, model_id)
    for path in root.glob("splits/*.json"):
        # One that has not been upgraded holds ids.
        keyed = read_placements(path, require_key(store.workspace)).to_json()
        store.log_text(run_id, keyed, f"{model_id}/splits/{path.name}")
    source = f"{store.get_run(run_id).info.artifact_uri}/{model_id}/model"
    tags = {"model_id": model_id, "phantom": json.dumps(settings_of(package).phantom)}
    tags |= {key: record.tags[key] for key in ORIGINS & record.tags.keys()}
    return Version(store, store.create_model_version(name, source, run_id, tags))


def require_free_name(workspace: Workspace, name: str, option: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name) or name == "starter":
        raise KneemlError(f"{option} {name}: use a-z, then a-z, 0-9, - and _, and not `starter`.")
    if name in workspace.params().models:
        raise KneemlError(
            f"The pipeline trains {name}, and would replace it. Give another {option}."
        )


def find_version(workspace: Workspace, model: str) -> Version:
    name, alias, number = parse_model(model)
    store = existing_store(workspace)
    held = store.aliases(name)
    with unless(*NOT_FOUND):
        if number:
            return Version.get(store, name, number)
        return Version(store, store.get_model_version_by_alias(name, alias))
    wanted, remedy = f"version {number}" if number else alias, "See `kneeml models`."
    if loser := held.get("challenger"):
        remedy = (
            f"Version {loser} failed the gate: to use it, name models:/{name}/{loser}. {remedy}"
        )
    raise KneemlError(f"The registry has no {wanted} of {name}. {remedy}")
