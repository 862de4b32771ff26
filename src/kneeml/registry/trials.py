"""A search as a run in MLflow, with a child run for each trial."""

import json
import time
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from mlflow.entities import Param
from optuna import Study
from optuna.trial import FrozenTrial, TrialState

from kneeml.registry.lineage import flatten, git_tags
from kneeml.registry.runs import log_scores
from kneeml.registry.store import experiment_id, open_store
from kneeml.training.search import Job, winner
from kneeml.training.studies import counted
from kneeml.workspace import Workspace
from kneeml.workspace.params.recipe import SYMBOLS, Search

_STATUS = {TrialState.COMPLETE: "FINISHED", TrialState.PRUNED: "KILLED", TrialState.FAIL: "FAILED"}
_BEST = " (best, "


def search_run(workspace: Workspace, model: str, study: str, search: Search) -> str:
    store = open_store(workspace)
    experiment = experiment_id(store, model)

    def run_ids() -> list[str]:
        runs = store.search_runs([experiment], f"tags.study = '{study}'", order_by=["start_time"])
        return [run.info.run_id for run in runs]

    if not run_ids():
        tags = git_tags(workspace.root) | {"study": study}
        ours = store.create_run(experiment, tags=tags, run_name="search").info.run_id
        # A parameter cannot change, and these are the ones that name a study.
        stated = flatten(search.model_dump(include={"space", "epochs"}), "search.")
        store.log_batch(ours, params=[Param(*item) for item in stated.items()])
        time.sleep(0.2)
        if run_ids()[0] != ours:  # Another worker began at the same moment.
            store.delete_run(ours)
    return run_ids()[0]


def log_trial(
    workspace: Workspace, parent: str, chosen_by: str, title: str, trial: FrozenTrial
) -> None:
    store, state = open_store(workspace), trial.state.name.lower()
    tags = {"mlflow.parentRunId": parent, "state": state, **flatten(trial.user_attrs)}
    experiment = store.get_run(parent).info.experiment_id
    began = int(trial.datetime_start.timestamp() * 1000) if trial.datetime_start else None
    run_id = store.create_run(experiment, began, tags, _name(trial)).info.run_id
    store.log_batch(run_id, params=[Param(*item) for item in flatten(trial.params).items()])
    for epoch, best in enumerate(accumulate(trial.intermediate_values.values(), max), start=1):
        log_scores(store, run_id, epoch, {f"trial_{chosen_by}": best})
    store.set_terminated(run_id, _STATUS[trial.state])
    outcome = trial.user_attrs.get("failure") or f"{title} {trial.value:.4f}"
    print(f"Trial {trial.number}, {state}: {outcome}", flush=True)


def _name(trial: FrozenTrial) -> str:
    values = [
        f"{SYMBOLS.get(key, key.rpartition('.')[2])}={f'{v:.3g}' if isinstance(v, float) else v}"
        for key, v in trial.params.items()
    ]
    return " ".join([f"trial {trial.number}", *values])[:200]


def end_search_run(
    workspace: Workspace,
    run_id: str,
    job: Job,
    study: Study,
    changes: Mapping[str, Any],
    verdict: str,
) -> None:
    """The best trial's name says whether its values are used. More trials can move that mark."""
    store, best = open_store(workspace), winner(study)
    figures = {"trials": float(len(counted(study)))}
    outcome = "adopted" if changes else "not adopted"
    if best:
        figures |= {"best_trial": best.number, f"best_trial_{job.chosen_by}": best.values[0]}
        if all(job.recipe.value(key) == value for key, value in best.params.items()):
            outcome = "the recipe's own"
    log_scores(store, run_id, 0, figures)
    experiment = store.get_run(run_id).info.experiment_id
    for run in store.search_runs([experiment], f"tags.mlflow.parentRunId = '{run_id}'"):
        name = str(run.info.run_name).partition(_BEST)[0]
        if best and name.split()[1] == str(best.number):
            name += f"{_BEST}{outcome})"
        if name != run.info.run_name:
            store.update_run(run.info.run_id, name=name)
    store.set_tag(run_id, "adopted", json.dumps(changes))
    store.set_tag(run_id, "mlflow.note.content", verdict)
    store.set_terminated(run_id)
