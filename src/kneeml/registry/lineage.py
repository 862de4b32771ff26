"""Where a run came from: its commit, its data and its parameters."""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from kneeml.privacy import git

SEVERAL = " + "
"""Stands between the values of a model's data sets."""
ORIGINS = {"adapted_from", "ensemble_of"}
"""Tags of versions from outside the pipeline, whose figures are cross-validated."""


def figure_prefix(tags: Mapping[str, str]) -> str:
    """What the names of a run's or a version's figures begin with."""
    return "cv" if ORIGINS & tags.keys() else "test"


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and key != "classes":
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value if isinstance(value, str) else json.dumps(value)
    return flat


def git_tags(root: Path) -> dict[str, str]:
    # The pipeline rewrites these itself while it runs.
    rewritten = [":!dvc.lock", ":!data.dvc", ":!corrections.dvc", ":!splits"]
    changed = git(root, "status", "--porcelain", "--untracked-files=no", "--", *rewritten)
    return {
        "mlflow.source.git.commit": git(root, "rev-parse", "--verify", "--quiet", "HEAD") or "none",
        "git_dirty": json.dumps(bool(changed)),
    }


def origin_tags(root: Path, phantom: bool, data_path: str, data_hash: str) -> dict[str, str]:
    """What every run states."""
    return git_tags(root) | {
        "kneeml": version("kneeml"),
        "phantom": json.dumps(phantom),
        "data_path": data_path,
        "data_hash": data_hash,
    }


def software() -> str:
    names = ("kneeml", "torch", "timm", "lightning")
    versions = [f"{name} {version(name).partition('+')[0]}" for name in names]
    return ", ".join([f"Python {platform.python_version()}", *versions])


def dvc_hash(root: Path, stage: str, path: str | Path) -> str:
    """The hash that DVC locked for a dependency or output of a stage that has run."""
    lock = root / "dvc.lock"
    locked = YAML(typ="safe").load(lock)["stages"].get(stage, {}) if lock.exists() else {}
    entries = locked.get("deps", []) + locked.get("outs", [])
    return next((entry["md5"] for entry in entries if Path(entry["path"]) == Path(path)), "none")
