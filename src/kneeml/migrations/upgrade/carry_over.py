"""Telling DVC that an older release's training still holds, where data and recipe are the same."""

from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from dvc.exceptions import DvcException
from dvc.repo import Repo
from ruamel.yaml import YAML

from kneeml.data.arrays import Arrays
from kneeml.data.cohort import hash_training_data, load_arrays, load_cohort, read_cohort
from kneeml.workspace import Workspace
from kneeml.workspace.params.load import read_values
from kneeml.workspace.params.schema import Model, Params

_CODE = ("src/", "flows/")


class _Lock:
    """dvc.lock as it stands, beside the workspace as it is."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.repo = workspace, Repo(str(workspace.root))
        self.stages: dict[str, Any] = YAML(typ="safe").load(workspace.root / "dvc.lock")["stages"]

    def hashes(self, stage: str, part: str) -> dict[str, str]:
        entries = self.stages.get(stage, {}).get(part, [])
        return {e["path"]: e["md5"] for e in entries if not e["path"].startswith(_CODE)}

    def still_holds(self, stage: str, ignored: str) -> bool:
        """Whether its parameters, outputs and inputs, apart from those under `ignored`, do."""
        if stage not in self.stages:
            return False
        values = read_values(self.workspace.params_file)
        locked = self.stages[stage]["params"]["params.yaml"]
        try:
            if any(reduce(getitem, key.split("."), values) != locked[key] for key in locked):
                return False
            self.repo.checkout([stage], allow_missing=True)
        except (KeyError, DvcException):
            return False
        hashes = self.hashes(stage, "deps") | self.hashes(stage, "outs")
        current = self.repo.stage.get_target(self._target(stage))
        with self.repo.lock:
            return all(
                entry.exists and entry.get_hash().value == hashes[entry.def_path]
                for entry in [*current.deps, *current.outs]
                if entry.def_path in hashes and not entry.def_path.startswith(ignored)
            )

    def commit(self, stage: str) -> None:
        self.repo.commit(self._target(stage), force=True)

    def _target(self, stage: str) -> str:
        return f"{self.workspace.root / 'dvc.yaml'}:{stage}"


def carry_detectors(workspace: Workspace, params: Params) -> None:
    lock = _Lock(workspace)
    for name in params.detectors:
        if lock.still_holds(f"detector@{name}", ignored="artifacts/tasks/xray/checked"):
            lock.commit(f"detector@{name}")


def carry_trainings(workspace: Workspace, params: Params) -> list[str]:
    """The models whose training is kept. Their data sets must have been preprocessed anew."""
    lock, kept = _Lock(workspace), []
    for name, model in params.models.items():
        for stage in (f"search@{name}", f"train@{name}"):
            holds = lock.still_holds(stage, ignored="artifacts/datasets/")
            if holds and _has_same_data(lock, stage, model):
                lock.commit(stage)
                if stage.startswith("train"):
                    kept.append(name)
    return kept


def _has_same_data(lock: _Lock, stage: str, model: Model) -> bool:
    """A manifest can change in ways that no network sees, so the cases themselves are compared."""
    old = {
        Path(path).name: Path(lock.repo.cache.local.oid_to_path(md5))
        for path, md5 in lock.hashes(stage, "deps").items()
    }
    if "arrays.npy" not in old:
        return True  # Since 0.2 it depends on a hash of the cases, which was checked.
    if not all(old[name].exists() for name in ("manifest.csv", "prepared.csv", "arrays.npy")):
        return False
    (dataset,) = model.datasets
    cohort = read_cohort({dataset: (old["manifest.csv"], old["prepared.csv"])}, model)
    now = load_cohort(lock.workspace, model), load_arrays(lock.workspace, model)
    then = cohort, Arrays(old["arrays.npy"])
    return hash_training_data(*then, model) == hash_training_data(*now, model)
