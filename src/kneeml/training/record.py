"""The record of a training run. DVC keeps it, so a run that MLflow lacks can be made again."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from kneeml.files import write_whole
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.xray import Xray


@dataclass
class RunRecord:
    model: str
    params: dict[str, str]
    tags: dict[str, str]
    run_id: str = ""
    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    """Counted from 1. It is 0 where no epoch beat the weights of `start_from`, which were kept."""
    section: dict[str, Any] = field(default_factory=dict)
    """The task's preprocessing and recipe, after the search."""
    format: int = 1
    start: dict[str, float] = field(default_factory=dict)
    """The validation scores of `start_from` before the first epoch, if all its weights fitted."""
    chosen_by: str = "auc"
    """The name of the criterion that chose the epoch. Releases 1 and 2 knew no other."""

    def best_scores(self) -> dict[str, float]:
        """Of the weights that were kept."""
        return [self.start, *self.history][self.best_epoch]

    def checked_section(self, task: str) -> Xray | Mri:
        return Mri(**self.section) if task == "mri" else Xray(**self.section)

    def save(self, path: Path) -> None:
        write_whole(path, json.dumps(asdict(self), indent=2))

    @staticmethod
    def load(path: Path) -> "RunRecord":
        return RunRecord(**json.loads(path.read_text("utf-8")))
