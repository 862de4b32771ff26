"""A model's data, ready to train any of its recipes on."""

import gc
import hashlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import kneeml
from kneeml.hashing import hash_files
from kneeml.params.base import Scale
from kneeml.params.mri import Mri
from kneeml.params.recipe import BaseRecipe
from kneeml.params.schema import Model
from kneeml.params.xray import Xray
from kneeml.tasks import task_module
from kneeml.training.batches import Cases
from kneeml.training.fit import ONE_DEVICE, Fitted, fit
from kneeml.training.module import OnEpoch
from kneeml.training.objective import Objective


@dataclass(frozen=True)
class Lessons:
    model: Model
    section: Xray | Mri
    arrays: Path
    train: pd.DataFrame
    """Rows of a cohort, with those in no class among them."""
    val: pd.DataFrame
    views: list[int] | None = None
    """Which of the arrays' views the section's are, if not all."""

    def objective(self, recipe: BaseRecipe, pretrained: bool = True) -> Objective:
        section = self.section.model_copy(update={"recipe": recipe})
        create = task_module(self.model.task, "learning.objective").create_objective
        objective: Objective = create(section, list(self.model.classes.values()), pretrained)
        return objective

    def cases(self, rows: pd.DataFrame, every_label: bool = False) -> Cases:
        rows = rows if every_label else rows[rows["truth"] >= 0]
        labels = rows[f"label_{self.model.label}" if every_label else "truth"].astype(int)
        return Cases(self.arrays, rows["row"].to_numpy(), np.array(labels, np.int64), self.views)

    def fit(
        self,
        recipe: BaseRecipe,
        on_epoch: OnEpoch | None = None,
        checkpoint: Path | None = None,
        scale: Scale = ONE_DEVICE,
    ) -> Fitted:
        gc.collect()  # Lightning's cycles hold an earlier training's network and optimiser.
        train, val = self.cases(self.train, recipe.learns_every_label()), self.cases(self.val)
        create = partial(self.objective, recipe)
        return fit(create, train, val, recipe.train, on_epoch, checkpoint, scale)

    def best_auc(self, recipe: BaseRecipe, on_epoch: OnEpoch | None) -> float:
        return max(scores["val_auc"] for scores in self.fit(recipe, on_epoch).history)

    def identify(self, *more: Any) -> str:
        """A hash of all that decides what training gives: data, parameters and code."""
        code, label = Path(kneeml.__file__).parent, f"label_{self.model.label}"
        parts = [
            hash_files(self.arrays, code / "training", code / self.model.task / "learning"),
            *(rows[["row", label, "truth"]].to_csv(index=False) for rows in (self.train, self.val)),
            self.section.model_dump(include={"preprocess", "recipe"}),
            self.model.classes,
            *more,
        ]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
