"""An Optuna study that survives being killed, and trusts no winner before it wins again."""

import logging
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from typing import Any

import optuna
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from kneeml.errors import TrainingFailed
from kneeml.params.recipe import BaseRecipe, Range, Search
from kneeml.training.fit import OnEpoch

Evaluate = Callable[[BaseRecipe, OnEpoch | None], float]
"""Trains a recipe, and gives its AUC on people that it did not train on."""


@dataclass(frozen=True)
class Job:
    """Workers get a copy, so its functions must pickle."""

    journal: Path
    params: Search
    recipe: BaseRecipe
    evaluate: Evaluate
    on_trial: Callable[[FrozenTrial], None]

    def study(self, worker: int = 0) -> optuna.Study:
        optuna.logging.set_verbosity(logging.ERROR)
        storage = JournalStorage(JournalFileBackend(str(self.journal)))
        study = optuna.create_study(
            storage=storage,
            study_name=self.journal.stem,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3),
            load_if_exists=True,
        )
        # With the same seed, a resumed study would draw its first trials again.
        seed = (self.recipe.train.seed + 1000 * len(study.trials) + worker) % 2**32
        study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=6)
        return study

    def short_recipe(self, changes: Mapping[str, Any]) -> BaseRecipe:
        try:
            changed = self.recipe.changed({**changes, "train.epochs": self.params.epochs})
        except ValueError as error:
            raise TrainingFailed(f"These values do not go together: {error}") from None
        return changed.with_work_of(self.recipe)


def run_trials(job: Job) -> optuna.Study:
    study = job.study()
    # DVC runs one pipeline at a time, so a trial that is still running was killed.
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        study.tell(trial.number, state=TrialState.FAIL)
    start = {key: job.recipe.value(key) for key in job.params.space}
    if not any(trial.params == start for trial in counted(study)):
        study.enqueue_trial(
            start, skip_if_exists=bool(study.get_trials(states=[TrialState.WAITING]))
        )
    left = job.params.trials - len(counted(study))
    workers = min(job.params.workers or max(torch.cuda.device_count(), 1), left)
    if workers == 1:
        _work(job, 0, left)
    elif workers > 1:
        with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
            shares = [len(range(worker, left, workers)) for worker in range(workers)]
            for done in [pool.submit(_work_apart, job, *share) for share in enumerate(shares)]:
                done.result()
    return study


def counted(study: optuna.Study) -> list[FrozenTrial]:
    """Trials that ran to an end of their own, unlike those that were interrupted."""
    ended = (TrialState.COMPLETE, TrialState.PRUNED)
    return [t for t in study.trials if t.state in ended or "failure" in t.user_attrs]


def confirm(job: Job, study: optuna.Study) -> tuple[dict[str, Any], str]:
    """The changes to adopt, and why."""
    if not study.get_trials(states=[TrialState.COMPLETE]):
        return {}, "No trial finished, so the recipe stays as it is."
    best = study.best_trial
    if all(job.recipe.value(key) == value for key, value in best.params.items()):
        return {}, "The recipe's own values won."

    def fresh(name: str, changes: Mapping[str, Any], offset: int) -> float:
        if (key := f"{name}, seed +{offset}") not in study.user_attrs:
            seed = {"train.seed": (job.recipe.train.seed + offset) % 2**32}
            try:
                study.set_user_attr(key, job.evaluate(job.short_recipe({**changes, **seed}), None))
            except TrainingFailed:
                study.set_user_attr(key, 0.0)
        return float(study.user_attrs[key])

    offsets = range(1, job.params.fresh_seeds + 1)
    new = mean(fresh(f"trial {best.number}", best.params, offset) for offset in offsets)
    old = mean(fresh("recipe", {}, offset) for offset in offsets)
    outcome = "replaces the recipe's values" if new > old else "is not adopted"
    verdict = (
        f"Trial {best.number} {outcome}: on fresh seeds its AUC is {new:.4f} against {old:.4f}."
    )
    return (best.params if new > old else {}), verdict


def _work_apart(job: Job, worker: int, trials: int) -> None:
    if gpus := torch.cuda.device_count():
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus))))
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[worker % gpus]
    _work(job, worker, trials)


def _work(job: Job, worker: int, trials: int) -> None:
    def attempt(trial: optuna.Trial) -> float:
        def report(epoch: int, scores: dict[str, float]) -> None:
            trial.report(scores["val_auc"], epoch)
            if epoch < job.params.epochs and trial.should_prune():
                raise optuna.TrialPruned

        changes = {key: _suggest(trial, key, options) for key, options in job.params.space.items()}
        try:
            return job.evaluate(job.short_recipe(changes), report)
        except TrainingFailed as failure:
            trial.set_user_attr("failure", str(failure))
            raise

    study = job.study(worker)
    for _ in range(trials):
        spent = sum(trial.duration.total_seconds() for trial in counted(study) if trial.duration)
        if spent >= 60 * job.params.minutes:
            break
        study.optimize(attempt, 1, catch=[TrainingFailed], callbacks=[lambda _, t: job.on_trial(t)])


def _suggest(trial: optuna.Trial, key: str, options: Range | list[Any]) -> Any:
    if isinstance(options, list):
        return trial.suggest_categorical(key, options)
    if isinstance(options.low, int) and isinstance(options.high, int):
        return trial.suggest_int(key, options.low, options.high, log=options.log)
    return trial.suggest_float(key, options.low, options.high, log=options.log)
