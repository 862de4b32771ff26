"""The single trainings that a table is made of. Each is kept, so a table resumes."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping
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
from kneeml.training.batches import Cases, EpochSampler, batches_on
from kneeml.training.data import TrainingData
from kneeml.training.hardware import training_device
from kneeml.training.scores import rank
from kneeml.training.weights import save_weights
from kneeml.workspace.params.recipe import BaseRecipe

Arrays = dict[str, NDArray[Any]]
MOST_ROUNDS = 100.0
"""Of the training cases in one epoch, which is the limit of `train.epoch_share`."""


@dataclass(frozen=True)
class Run:
    """Training and scoring are kept apart, so a run that is not chosen never reads `scored`."""

    data: TrainingData
    scored: pd.DataFrame
    folder: Path
    """Where its results are kept."""

    @property
    def recipe(self) -> BaseRecipe:
        return self.data.section.recipe

    @cached_property
    def file(self) -> Path:
        return self.folder / f"{self.data.identify()}.npz"

    @property
    def weights(self) -> Path:
        return self.file.with_suffix(".safetensors")

    @cached_property
    def scored_file(self) -> Path:
        scored = hash_cases(self.scored, self.data.arrays, self.data.model)
        return self.file.with_suffix(f".{scored}.npz")

    @cached_property
    def learnt(self) -> Cases:
        return self.data.cases(self.data.train, self.recipe.learns_every_label())

    @property
    def drawn(self) -> int:
        """Cases in an epoch."""
        train = self.recipe.train
        return len(EpochSampler(self.learnt.labels, train.oversample, 0, train.epoch_share))

    @property
    def steps(self) -> int:
        train = self.recipe.train
        return train.epochs * math.ceil(self.drawn / (train.batch_size * train.accumulate))

    def changed(self, changes: Mapping[str, Any]) -> "Run":
        section = self.data.section.model_copy(update={"recipe": self.recipe.changed(changes)})
        return replace(self, data=replace(self.data, section=section))

    def training(self) -> Arrays:
        """The validation `curve`, the kept epoch's `rank` and `val_logits`, and `parameters`."""
        return _kept(self.file, self._train)

    def result(self) -> Arrays:
        """The scored cases' `logits`, `scores`, `called` and `features`."""
        on_val, truth = self.training()["val_logits"], self.data.cases(self.data.val).labels
        outputs = _kept(
            self.scored_file, lambda: _outputs(self.restore(), self.data.cases(self.scored))
        )
        # Exchange and oversampling shift the share of positives, and this takes the shift out.
        calibrated = Calibrated.fit(on_val, truth, self.recipe.is_ordinal())
        calibrated = calibrated.applied_to(outputs["logits"])
        return outputs | {"scores": calibrated.scores, "called": calibrated.called}

    def restore(self) -> Objective:
        objective = self.data.objective(self.recipe, pretrained=False)
        objective.load_state_dict(load_file(self.weights))
        return objective.eval()

    def _train(self) -> Arrays:
        fitted = self.data.fit(self.recipe)
        save_weights(fitted.objective, self.weights)
        best = [fitted.start, *fitted.history][fitted.best_epoch]
        return {
            "curve": np.array([epoch["val_auc"] for epoch in fitted.history]),
            "rank": np.array([*rank(best, fitted.chosen_by), -best["val_loss"]]),
            "val_logits": _outputs(fitted.objective, self.data.cases(self.data.val))["logits"],
            "parameters": np.array(sum(p.numel() for p in fitted.objective.parameters())),
        }


def _kept(file: Path, compute: Callable[[], Arrays]) -> Arrays:
    if not file.exists():
        arrays = compute()
        with replacing(file) as draft:
            np.savez(draft, allow_pickle=False, **arrays)
    return dict(np.load(file))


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
    by_knee: bool = False,
    most_cases: int | None = None,
) -> list[Run]:
    """One run that is scored on the test split, or one for each fold of the other people."""
    runs = []
    for train, val, scored in _train_val_scored(cohort, by_knee, fold_count):
        val, scored = (cases[_can_judge(data, cases)] for cases in (val, scored))
        scored = scored[scored["truth"] >= 0]
        if scored.empty or len(set(val["truth"]) - {-1}) < data.model.classes_needed("val"):
            raise KneemlError(
                "There are too few people or cases for so many folds. Lower --folds. Only blind "
                "labels count, of people whom no start or teacher has learnt from."
            )
        run = Run(replace(data, train=train, val=val), scored, folder)
        runs.append(_on_fewer(run, most_cases) if most_cases else run)
    return runs


def _on_fewer(run: Run, most_cases: int) -> Run:
    """Whole people, in an order that no seed changes, and about as many steps as on all."""
    sizes = (run.data.train["truth"] >= 0).groupby(run.data.train["person"]).sum()
    order = sorted(sizes.index, key=lambda code: hashlib.sha256(f"few:{code}".encode()).digest())
    people = sizes.loc[order].cumsum().loc[lambda total: total <= most_cases].index
    train = run.data.train[run.data.train["person"].isin(people)]
    if len(set(train["truth"]) - {-1}) < 2:
        raise KneemlError(f"{most_cases} training cases lack a second class. Raise --cases.")
    few = replace(run, data=replace(run.data, train=train))
    share = run.recipe.train.epoch_share * run.drawn / few.drawn
    return few.changed({"train.epoch_share": min(share, MOST_ROUNDS)})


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
def _outputs(objective: Objective, cases: Cases) -> Arrays:
    """The `logits`, and the `features` that the classifier read."""
    device, features = torch.device(training_device()), []
    batches = batches_on(device, cases, 8, range(len(cases)))
    classifier = objective.to(device).taps()[1]
    with classifier.register_forward_pre_hook(
        lambda _, given: features.append(given[0].flatten(1))
    ):
        logits = [objective(inputs.to(device))[0] for inputs, _ in batches]
    return {
        "logits": torch.cat(logits).cpu().double().numpy(),
        "features": torch.cat(features).cpu().numpy(),
    }
