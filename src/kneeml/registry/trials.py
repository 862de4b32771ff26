"""A search as a run in MLflow, with a child run for each trial."""

import time
from itertools import accumulate

from mlflow.entities import Param
from optuna.trial import FrozenTrial, TrialState

from kneeml.registry.lineage import flatten, git_tags
from kneeml.registry.runs import log_scores
from kneeml.registry.store import experiment_id, open_store
from kneeml.workspace import Workspace
from kneeml.workspace.params.recipe import SYMBOLS, Search

_STATUS = {TrialState.COMPLETE: "FINISHED", TrialState.PRUNED: "KILLED", TrialState.FAIL: "FAILED"}


def search_run(workspace: Workspace, model: str, study: str, search: Search) -> str:
    store = open_store(workspace)
    experiment = experiment_id(store, model)

    def run_ids() -> list[str]:
        runs = store.search_runs([experiment], f"tags.study = '{study}'", order_by=["start_time"])
        return [run.info.run_id for run in runs]

    if not run_ids():
        space = str(search.model_dump()["space"])
        tags = git_tags(workspace.root) | {"study": study, "space": space}
        ours = store.create_run(experiment, tags=tags, run_name="search").info.run_id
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


def end_search_run(workspace: Workspace, run_id: str, verdict: str) -> None:
    store = open_store(workspace)
    store.set_tag(run_id, "mlflow.note.content", verdict)
    store.set_terminated(run_id)
