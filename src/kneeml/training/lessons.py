"""A model's data, ready to train any of its recipes on."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from kneeml.params.mri import Mri
from kneeml.params.recipe import BaseRecipe
from kneeml.params.schema import Model
from kneeml.params.xray import Xray
from kneeml.tasks import task_module
from kneeml.training.batches import Cases
from kneeml.training.fit import Fitted, OnEpoch, fit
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
        return Cases(self.arrays, rows["row"].to_numpy(), labels.to_numpy("int64"), self.views)

    def fit(self, recipe: BaseRecipe, on_epoch: OnEpoch | None = None) -> Fitted:
        train, val = self.cases(self.train, recipe.learns_every_label()), self.cases(self.val)
        return fit(partial(self.objective, recipe), train, val, recipe.train, on_epoch)

    def best_auc(self, recipe: BaseRecipe, on_epoch: OnEpoch | None) -> float:
        return max(scores["val_auc"] for scores in self.fit(recipe, on_epoch).history)
