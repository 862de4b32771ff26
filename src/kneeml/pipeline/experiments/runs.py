"""The single trainings that a table is made of. Each is kept, so a table resumes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from kneeml.data.cohort import folds, hash_cases, knee_ids, learnable
from kneeml.data.readings import is_blind
from kneeml.data.summary import nameless
from kneeml.errors import KneemlError
from kneeml.evaluation.calibration import Calibrated
from kneeml.evaluation.metrics import every_class
from kneeml.evaluation.predictions import Predictions
from kneeml.files import replacing
from kneeml.models.objective import Objective
from kneeml.prediction.provenance import any_trained_on
from kneeml.training.batches import Cases, loader
from kneeml.training.data import TrainingData
from kneeml.training.hardware import training_device
from kneeml.training.weights import save_weights
from kneeml.workspace.params.recipe import BaseRecipe

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Run:
    data: TrainingData
    scored: pd.DataFrame
    recipe: BaseRecipe
    folder: Path
    """Where its result is kept."""

    @cached_property
    def file(self) -> Path:
        scored = hash_cases(self.scored, self.data.arrays, self.data.model)
        return self.folder / f"{self.data.identify(self.recipe.train.seed, scored)}.npz"

    @property
    def weights(self) -> Path:
        return self.file.with_suffix(".safetensors")

    def result(self) -> Arrays:
        """The scored cases' `logits`, `scores`, `called` and `features`.

        Also the validation `curve`, and the number of `parameters`.
        """
        if not self.file.exists():
            result = self._train()
            with replacing(self.file) as draft:
                np.savez(draft, allow_pickle=False, **result)
        return dict(np.load(self.file))

    def restore(self) -> Objective:
        objective = self.data.objective(self.recipe, pretrained=False)
        objective.load_state_dict(load_file(self.weights))
        return objective.eval()

    def _train(self) -> Arrays:
        fitted, val = self.data.fit(self.recipe), self.data.cases(self.data.val)
        save_weights(fitted.objective, self.weights)
        logits, features = _outputs(fitted.objective, self.data.cases(self.scored))
        on_val, median = _outputs(fitted.objective, val)[0], self.recipe.is_ordinal()
        calibrated = Calibrated.fit(on_val, val.labels, median).applied_to(logits)
        return {
            "logits": logits,
            "scores": calibrated.scores,
            "called": calibrated.called,
            "features": features,
            "curve": np.array([epoch["val_auc"] for epoch in fitted.history]),
            "parameters": np.array(sum(p.numel() for p in fitted.objective.parameters())),
        }


def pooled(runs: list[Run]) -> tuple[pd.DataFrame, Arrays]:
    """The cases of all folds in the cohort's order, with their `fold`, and their results."""
    cases = pd.concat(run.scored.assign(fold=number) for number, run in enumerate(runs))
    order, results = cases.index.argsort(), [run.result() for run in runs]
    keys = ("logits", "scores", "called")
    return cases.iloc[order], {k: np.concatenate([r[k] for r in results])[order] for k in keys}


def out_of_fold(runs: list[Run]) -> Predictions:
    (cases, results), classes = pooled(runs), list(runs[0].data.model.classes)
    return Predictions(cases, classes, every_class(results["scores"]), results["called"])


def plan_runs(
    data: TrainingData,
    cohort: pd.DataFrame,
    fold_count: int,
    folder: Path,
    seed: int = 0,
    by_knee: bool = False,
) -> list[Run]:
    """One run that is scored on the test split, or one for each fold of the other people."""
    recipe = data.section.recipe.changed({"train.seed": data.section.recipe.train.seed + seed})
    runs = []
    for train, val, scored in _train_val_scored(cohort, by_knee, fold_count):
        val, scored = (cases[_can_judge(data, cases)] for cases in (val, scored))
        scored = scored[scored["truth"] >= 0]
        if scored.empty or len(set(val["truth"]) - {-1}) < data.model.classes_needed("val"):
            raise KneemlError(
                "There are too few people or cases for so many folds. Lower --folds. Only blind "
                "labels count, of people whom no start or teacher has learnt from."
            )
        runs.append(Run(replace(data, train=train, val=val), scored, recipe, folder))
    return runs


def unit_of(cases: pd.DataFrame) -> str:
    """What splits and intervals keep together. It is a person only where every case names one."""
    return "case" if nameless(cases) else "person"


def nameless_notes(cases: pd.DataFrame) -> list[str]:
    if not (count := nameless(cases)):
        return []
    return [
        f"{count} of {len(cases)} cases name no person, and each counts as independent. If some "
        "are one patient's, the figures are too good and the intervals too narrow."
    ]


def _can_judge(data: TrainingData, cases: pd.DataFrame) -> "pd.Series[bool]":
    """Folds also hold the training split, whose labels and people need not be fit for a figure."""
    return is_blind(cases) & ~any_trained_on(data.parents, cases)


def _train_val_scored(
    cohort: pd.DataFrame, by_knee: bool, count: int
) -> Iterator[list[pd.DataFrame]]:
    splits = [learnable(cohort, split) for split in ("train", "val", "test")]
    if not count and not by_knee:
        yield splits
        return
    cases = pd.concat(splits[:2] if count else splits).sort_index()
    units = cases.assign(person=knee_ids(cases)) if by_knee else cases
    if not count:
        tenth = folds(units, 10)  # The paper's 7:1:2, within each class.
        yield [cases[tenth >= 3], cases[tenth == 2], cases[tenth < 2]]
    for fold in range(count):
        scored = folds(units, count) == fold
        choosing = folds(units[~scored], 8) == 0
        yield [cases[~scored][~choosing], cases[~scored][choosing], cases[scored]]


@torch.no_grad()
def _outputs(objective: Objective, cases: Cases) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Logits, and the features that the classifier read."""
    device, features = training_device(), []
    classifier = objective.to(device).taps()[1]
    with classifier.register_forward_pre_hook(
        lambda _, given: features.append(given[0].flatten(1))
    ):
        logits = [objective(inputs.to(device))[0] for inputs, _ in loader(cases, 8)]
    return torch.cat(logits).cpu().double().numpy(), torch.cat(features).cpu().numpy()
