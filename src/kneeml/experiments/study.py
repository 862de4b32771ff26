"""One model's search: its data, its study's name, and its runs in MLflow."""

import os
import time
from functools import partial
from itertools import accumulate
from typing import Any

import optuna
from mlflow.entities import Param
from optuna.trial import FrozenTrial, TrialState

from kneeml.data.cohort import folds, learnable, load_cohort
from kneeml.errors import KneemlError
from kneeml.params.recipe import Search
from kneeml.params.schema import Params
from kneeml.paths import STORE, DatasetFiles
from kneeml.registry.record import flatten, git_tags
from kneeml.registry.runs import log_scores
from kneeml.registry.store import experiment_id, open_store
from kneeml.training.lessons import Lessons
from kneeml.training.search import Job, confirm, run_trials
from kneeml.training.studies import counted

_STATUS = {TrialState.COMPLETE: "FINISHED", TrialState.PRUNED: "KILLED", TrialState.FAIL: "FAILED"}


def search_recipe(name: str, params: Params) -> tuple[dict[str, Any], dict[str, Any]]:
    """The changes to adopt, and a summary for the report."""
    job, parent, scored = _plan(name, params)
    study = run_trials(job)
    changes, verdict = confirm(job, study)
    open_store().set_tag(parent, "mlflow.note.content", verdict)
    open_store().set_terminated(parent)
    trials = [
        {"number": t.number, "state": t.state.name.lower(), "auc": t.value, "params": t.params}
        for t in counted(study)
    ]
    summary = {"format": 1, "study": job.name, "verdict": verdict, "trials": trials}
    return changes, summary | {"cases": scored, "importances": _importances(study)}


def join_search(name: str, params: Params) -> str:
    """Run trials of the study that `dvc repro` runs or will run, and decide nothing."""
    if name not in params.models or not params.of(params.models[name].task).search.trials:
        raise KneemlError(f"params.yaml has no model {name} with search.trials above 0.")
    job = _plan(name, params)[0]
    return f"Study {job.name} has its {len(counted(run_trials(job)))} trials."


def _plan(name: str, params: Params) -> tuple[Job, str, int]:
    """The job, its run in MLflow, and how many cases score a trial."""
    model = params.models[name]
    section, cases = params.of(model.task), learnable(load_cohort(model), "train")
    # Validation data stays for choosing the epoch, calibrating and the gate.
    scoring = folds(cases, 10) == 0
    arrays = DatasetFiles(model.dataset).arrays
    lessons = Lessons(model, section, arrays, cases[~scoring], cases[scoring])
    study = f"{name}-{lessons.identify(section.search.model_dump(include={'space', 'epochs'}))}"
    storage = os.environ.get("KNEEML_OPTUNA_URL") or STORE / "optuna" / f"{study}.log"
    parent = _parent_run(name, study, section.search)
    job = Job(
        study, storage, section.search, section.recipe, lessons.best_auc, partial(_log, parent)
    )
    return job, parent, len(lessons.cases(lessons.val))


def _parent_run(model: str, study: str, search: Search) -> str:
    client = open_store()
    experiment = experiment_id(client, model)

    def found() -> list[str]:
        runs = client.search_runs([experiment], f"tags.study = '{study}'", order_by=["start_time"])
        return [run.info.run_id for run in runs]

    if not found():
        tags = git_tags() | {"study": study, "space": str(search.model_dump()["space"])}
        own = client.create_run(experiment, tags=tags, run_name="search").info.run_id
        time.sleep(0.2)
        if found()[0] != own:  # Another worker began at the same moment.
            client.delete_run(own)
    return found()[0]


def _log(parent: str, trial: FrozenTrial) -> None:
    client, state = open_store(), trial.state.name.lower()
    tags = {"mlflow.parentRunId": parent, "state": state, **flatten(trial.user_attrs)}
    experiment = client.get_run(parent).info.experiment_id
    began = int(trial.datetime_start.timestamp() * 1000) if trial.datetime_start else None
    run_id = client.create_run(experiment, began, tags, f"trial {trial.number}").info.run_id
    client.log_batch(run_id, params=[Param(*item) for item in flatten(trial.params).items()])
    for epoch, best in enumerate(accumulate(trial.intermediate_values.values(), max), start=1):
        log_scores(client, run_id, epoch, {"trial_auc": best})
    client.set_terminated(run_id, _STATUS[trial.state])
    outcome = trial.user_attrs.get("failure") or f"AUC {trial.value:.4f}"
    print(f"Trial {trial.number}, {state}: {outcome}", flush=True)


def _importances(study: optuna.Study) -> dict[str, float]:
    if len({trial.value for trial in study.get_trials(states=[TrialState.COMPLETE])}) < 3:
        return {}
    evaluator = optuna.importance.FanovaImportanceEvaluator(seed=0)
    found = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {key: float(value) for key, value in found.items()}
