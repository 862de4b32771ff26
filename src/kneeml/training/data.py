"""A model's data, ready to train any of its recipes on."""

import gc
import hashlib
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneeml.data.arrays import Arrays
from kneeml.data.cohort import folds, hash_cases, hash_sites
from kneeml.data.manifest import truth_of
from kneeml.evaluation.criterion import Criterion, choose_criterion, sites_of
from kneeml.models.create import create_objective
from kneeml.models.layers import freeze_batch_norm
from kneeml.models.objective import MAX_SITES, Objective
from kneeml.prediction.packages import stated_id
from kneeml.prediction.provenance import any_trained_on
from kneeml.runtime.hashing import hash_files
from kneeml.training.batches import Cases
from kneeml.training.fit import ONE_DEVICE, Fitted, fit
from kneeml.training.module import OnEpoch
from kneeml.training.teachers import Teacher
from kneeml.training.weights import Trained, load_pretrained
from kneeml.workspace.params.base import Scale
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.recipe import BaseRecipe
from kneeml.workspace.params.schema import Model
from kneeml.workspace.params.xray import Xray

_CHANGE_NO_WEIGHTS = ("progress", "record", "search", "studies", "timing")
_CODE = [Path(__file__).parents[1] / "models", *sorted(Path(__file__).parent.glob("*.py"))]
_CODE = [place for place in _CODE if place.stem not in _CHANGE_NO_WEIGHTS]


@dataclass(frozen=True)
class TrainingData:
    model: Model
    section: Xray | Mri
    arrays: Arrays
    train: pd.DataFrame
    """Rows of a cohort, with those in no class among them."""
    val: pd.DataFrame
    views: list[int] | None = None
    """Which of the arrays' views the section's are, if not all."""
    start: Trained | None = None
    """Whose weights training begins with."""
    teachers: tuple[Teacher, ...] = ()

    @property
    def parents(self) -> list[Path]:
        return [parent.package for parent in (self.start, *self.teachers) if parent]

    def parent_tags(self) -> dict[str, str]:
        teachers = ", ".join(f"{one.name} ({stated_id(one.package)})" for one in self.teachers)
        tags = {"start_from": self.start and self.start.model_id, "teachers": teachers}
        return {key: value for key, value in tags.items() if value}

    def for_search(self, min_cases: int) -> "TrainingData":
        """Trials are scored on a tenth of the training people, among those new to every parent.

        Validation data stays for the epoch, the calibration and the gate, unless those are too few.
        """
        unseen = self.train[~any_trained_on(self.parents, self.train)]
        scoring = unseen[folds(unseen, max(round(10 * len(unseen) / len(self.train)), 2)) == 0]
        truth = scoring["truth"][scoring["truth"] >= 0]
        if len(unseen) < len(self.train) and (len(truth) < min_cases or truth.nunique() < 2):
            return self
        return replace(self, train=self.train.drop(scoring.index), val=scoring)

    def objective(self, recipe: BaseRecipe, pretrained: bool = True) -> Objective:
        section = self.section.model_copy(update={"recipe": recipe})
        groups = list(self.model.classes.values())
        objective = create_objective(
            section, groups, pretrained and not self.start, self.model.also
        )
        if self.start:
            load_pretrained(objective, self.start, groups)
            if isinstance(section, Xray):
                freeze_batch_norm(objective)
        return objective

    def cases(self, rows: pd.DataFrame, every_label: bool = False) -> Cases:
        rows = rows if every_label else rows[rows["truth"] >= 0]
        labels = rows[f"label_{self.model.label}" if every_label else "truth"].astype(int)
        cases = Cases(self.arrays, rows["row"].to_numpy(), np.array(labels, np.int64), self.views)
        further = [truth_of(rows, label) for label in self.model.also]
        return replace(cases, also=np.stack(further, axis=1)) if further else cases

    def chances(self, recipe: BaseRecipe) -> NDArray[np.float64]:
        """Each data set gets its share. Within one, oversampling gives each class as much."""
        every_label = recipe.learns_every_label()
        rows = self.train if every_label else self.train[self.train["truth"] >= 0]
        weights = pd.Series(1.0, rows.index)
        if recipe.train.oversample:
            labels = self.cases(rows, every_label).labels
            weights /= weights.groupby([rows["dataset"], labels]).transform("size")
        weights /= weights.groupby(rows["dataset"]).transform("sum")
        weights *= rows["dataset"].map(self.model.shares)
        return np.asarray(weights / weights.sum())

    def guides(self, recipe: BaseRecipe) -> tuple[NDArray[Any], ...]:
        """Each training case's site, numbered from the largest, and its teachers' mean answer."""
        every_label = recipe.learns_every_label()
        rows = self.train if every_label else self.train[self.train["truth"] >= 0]
        sites = rows.get("extra_site", pd.Series("", rows.index)).str.upper()
        numbers = sites.value_counts().index.get_indexer(pd.Index(sites)).clip(max=MAX_SITES - 1)
        cases, groups = self.cases(rows, every_label), list(self.model.classes.values())
        answers = [one.probabilities(cases, self.model.label, groups) for one in self.teachers]
        return (numbers, np.array(answers, np.float32).mean(axis=0)) if answers else (numbers,)

    def fit(
        self,
        recipe: BaseRecipe,
        on_epoch: OnEpoch | None = None,
        checkpoint: Path | None = None,
        scale: Scale = ONE_DEVICE,
    ) -> Fitted:
        gc.collect()  # Lightning's cycles hold an earlier training's network and optimiser.
        train, val = self.cases(self.train, recipe.learns_every_label()), self._val_cases()
        train = replace(train, guides=self.guides(recipe))
        if self.model.shares:
            train = replace(train, chances=self.chances(recipe))
        create = partial(self.objective, recipe)
        return fit(
            create, train, val, recipe.train, on_epoch, checkpoint, scale, recipe.is_ordinal()
        )

    def _val_cases(self) -> Cases:
        rows = self.val[self.val["truth"] >= 0]
        return replace(self.cases(rows), guides=(sites_of(rows),))

    def criterion(self) -> Criterion:
        """The one that `fit` will choose its epoch by."""
        val = self._val_cases()
        return choose_criterion(len(self.model.classes), val.labels, val.guides[0])

    def best_score(self, recipe: BaseRecipe, on_epoch: OnEpoch | None) -> float:
        fitted = self.fit(recipe, on_epoch)
        return [fitted.start, *fitted.history][fitted.best_epoch][f"val_{fitted.chosen_by}"]

    def identify(self, *more: Any) -> str:
        """A hash of all that decides what training gives: data, parameters and code."""
        parts = [
            self._contents,
            self.section.model_dump(include={"preprocess", "recipe"}),
            self.model.classes,
            self.model.shares,
            self.model.also,
            self.start and self.start.model_id,
            [stated_id(teacher.package) for teacher in self.teachers],
            *more,
        ]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]

    @cached_property
    def _contents(self) -> list[str]:
        hashes = [hash_cases(cases, self.arrays, self.model) for cases in (self.train, self.val)]
        return [hash_files(*_CODE), *hashes, hash_sites(self.train)]
