"""The record of a training run. DVC keeps it, so a run that MLflow lacks can be made again."""

import json
import subprocess
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from kneeml.files import write_whole
from kneeml.params.mri import Mri
from kneeml.params.xray import Xray


@dataclass
class RunRecord:
    model: str
    params: dict[str, str]
    tags: dict[str, str]
    run_id: str = ""
    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    section: dict[str, Any] = field(default_factory=dict)
    """The task's preprocessing and recipe, after the search."""
    format: int = 1

    def checked_section(self, task: str) -> Xray | Mri:
        return Mri(**self.section) if task == "mri" else Xray(**self.section)

    def save(self, path: Path) -> None:
        write_whole(path, json.dumps(asdict(self), indent=2))

    @staticmethod
    def load(path: Path) -> "RunRecord":
        return RunRecord(**json.loads(path.read_text()))


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and key != "classes":
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value if isinstance(value, str) else json.dumps(value)
    return flat


def git_tags() -> dict[str, str]:
    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], capture_output=True, text=True).stdout.strip()

    # DVC rewrites these two itself while the pipeline runs.
    changed = git("status", "--porcelain", "--untracked-files=no", "--", ":!dvc.lock", ":!data.dvc")
    return {
        "mlflow.source.git.commit": git("rev-parse", "--verify", "--quiet", "HEAD") or "none",
        "git_dirty": json.dumps(bool(changed)),
    }


def dvc_hash(stage: str, path: str) -> str:
    """The hash that DVC locked for a dependency or output of a stage that has run."""
    lock = Path("dvc.lock")
    locked = YAML(typ="safe").load(lock)["stages"].get(stage, {}) if lock.exists() else {}
    entries = locked.get("deps", []) + locked.get("outs", [])
    return next((entry["md5"] for entry in entries if Path(entry["path"]) == Path(path)), "none")
