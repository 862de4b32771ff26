"""An Optuna study that survives being killed, and trusts no winner before it wins again."""

import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from kneeml.errors import TrainingFailed
from kneeml.evaluation.criterion import on_scale_of
from kneeml.training.hardware import gpu_count
from kneeml.training.module import OnEpoch
from kneeml.training.scores import Scores, rank
from kneeml.training.studies import begun, counted, fail_killed_trials, open_study, sign
from kneeml.workspace.params.recipe import BaseRecipe, Range, Search

Evaluate = Callable[[BaseRecipe, OnEpoch | None], float]
"""Trains a recipe, and gives its score on people that it did not train on."""


class _Surplus(Exception):
    """Another worker began the last trial at the same moment."""


LEAST_GAIN = 0.005
"""In AUC. It is about what two seeds of one recipe differ by."""


@dataclass(frozen=True)
class Job:
    """Workers get a copy, so its functions must pickle."""

    name: str
    storage: Path | str
    """A journal file, or a database's URL."""
    params: Search
    recipe: BaseRecipe
    evaluate: Evaluate
    on_trial: Callable[[FrozenTrial], None]
    chosen_by: str
    """The name of the criterion that `evaluate` scores by."""
    title: str
    """That criterion in words."""

    def study(self) -> optuna.Study:
        return open_study(self.name, self.storage)

    def short_recipe(self, changes: Mapping[str, Any]) -> BaseRecipe:
        """Every trial draws the same cases, as training will with whichever values are adopted."""
        try:
            return self.recipe.changed({**changes, "train.epochs": self.params.epochs})
        except ValueError as error:
            raise TrainingFailed(f"These values do not go together: {error}") from None


def run_trials(job: Job) -> optuna.Study:
    """Work on the study until it is done. Other processes and machines may do so too."""
    study, start = job.study(), {key: job.recipe.value(key) for key in job.params.space}
    gpus = gpu_count()
    while True:
        fail_killed_trials(study, has_heartbeats=isinstance(job.storage, str))
        if not any(trial.params == start for trial in begun(study)):
            waiting = bool(study.get_trials(states=[TrialState.WAITING]))
            study.enqueue_trial(start, skip_if_exists=waiting)
        wanted = job.params.workers or max(gpus, 1)
        if (workers := min(wanted, _left(job, study))) == 1:
            _work(job)
        elif workers > 1:
            with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
                list(pool.map(partial(_work_apart, job, gpus), range(workers)))
        elif study.get_trials(states=[TrialState.RUNNING]):
            time.sleep(1)
        else:
            return study


def confirm(job: Job, study: optuna.Study) -> tuple[dict[str, Any], str]:
    """The changes to adopt, and why."""
    if not (best := winner(study)):
        return {}, "No trial finished, so the recipe stays as it is."
    if not (scores := fresh_scores(job, study)):
        return {}, f"The recipe's own values won, by {job.title}."
    new, old = scores["winner"], scores["recipe"]
    least = on_scale_of(job.chosen_by, LEAST_GAIN)
    leads = sum(ours - theirs >= least for ours, theirs in zip(new, old, strict=True))
    wins = leads == len(new)
    verdict = (
        f"Trial {best.number} {'replaces the values of the recipe' if wins else 'is not adopted'}: "
        f"on fresh seeds its {job.title} is {mean(new):.4f} against {mean(old):.4f}, and it has "
        f"to lead by {least} on each. It did on {leads} of {len(new)}."
    )
    return (best.params if wins else {}), verdict


def winner(study: optuna.Study) -> FrozenTrial | None:
    return max(
        study.get_trials(states=[TrialState.COMPLETE]),
        key=lambda trial: (round(trial.values[0], 9), trial.user_attrs.get("tie_break", 0)),
        default=None,
    )


def fresh_scores(job: Job, study: optuna.Study) -> dict[str, list[float]]:
    """The winner's and the recipe's, if their values differ. The study keeps each score."""
    best = winner(study)
    if not best or all(job.recipe.value(key) == value for key, value in best.params.items()):
        return {}

    def fresh(name: str, changes: Mapping[str, Any], offset: int) -> float:
        if (key := f"{name}, seed +{offset}") not in study.user_attrs:
            seed = {"train.seed": (job.recipe.train.seed + offset) % 2**32}
            try:
                study.set_user_attr(key, job.evaluate(job.short_recipe({**changes, **seed}), None))
            except TrainingFailed:
                study.set_user_attr(key, 0.0)
        return float(study.user_attrs[key])

    offsets = range(1, job.params.fresh_seeds + 1)
    return {
        "winner": [fresh(f"trial {best.number}", best.params, offset) for offset in offsets],
        "recipe": [fresh("recipe", {}, offset) for offset in offsets],
    }


def importances(study: optuna.Study) -> dict[str, float]:
    if len({trial.value for trial in study.get_trials(states=[TrialState.COMPLETE])}) < 3:
        return {}
    evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
    shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {key: float(value) for key, value in shares.items()}


def _left(job: Job, study: optuna.Study) -> int:
    spent = sum(trial.duration.total_seconds() for trial in counted(study) if trial.duration)
    return 0 if spent >= 60 * job.params.minutes else job.params.trials - len(begun(study))


def _work_apart(job: Job, gpus: int, worker: int) -> None:
    if gpus:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus))))
        os.environ["CUDA_VISIBLE_DEVICES"] = visible.split(",")[worker % gpus]
    _work(job)


def _work(job: Job) -> None:
    def attempt(trial: optuna.Trial) -> float:
        sign(trial)
        place = sum(other.number < trial.number for other in begun(study))
        if place >= job.params.trials:
            raise _Surplus
        # Seeding by place makes a resumed study draw what an unbroken one draws.
        seed = (job.recipe.train.seed + 1000 * place) % 2**32
        study.sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=6, multivariate=False
        )

        ranks = []

        def report(epoch: int, scores: Scores) -> None:
            ranks.append(rank(scores, job.chosen_by))
            trial.set_user_attr("tie_break", max(ranks)[1])
            trial.report(scores[f"val_{job.chosen_by}"], epoch)
            # Exchange slows the start, so the first epochs would count against it.
            if job.params.epochs // 2 <= epoch < job.params.epochs and trial.should_prune():
                raise optuna.TrialPruned

        changes = {key: _suggest(trial, key, options) for key, options in job.params.space.items()}
        try:
            return job.evaluate(job.short_recipe(changes), report)
        except TrainingFailed as failure:
            trial.set_user_attr("failure", str(failure))
            raise

    study = job.study()
    with suppress(_Surplus):
        while _left(job, study) > 0:
            tell = [lambda _, trial: job.on_trial(trial)]
            study.optimize(attempt, 1, catch=[TrainingFailed], callbacks=tell)


def _suggest(trial: optuna.Trial, key: str, options: Range | list[Any]) -> Any:
    if isinstance(options, list):
        return trial.suggest_categorical(key, options)
    if isinstance(options.low, int) and isinstance(options.high, int):
        return trial.suggest_int(key, options.low, options.high, log=options.log)
    return trial.suggest_float(key, options.low, options.high, log=options.log)
