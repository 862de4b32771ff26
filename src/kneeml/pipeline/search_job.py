"""One model's search: its data, and its study's name."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from kneeml.data.cohort import is_phantom
from kneeml.errors import KneemlError
from kneeml.evaluation.criterion import criterion_title
from kneeml.pipeline.training_data import load_training_data
from kneeml.registry.trials import end_search_run, log_trial, search_run
from kneeml.reporting.plots import save_plots
from kneeml.reporting.search import draw_search
from kneeml.runtime.hashing import hash_files
from kneeml.training import search as searching
from kneeml.training.search import Job, confirm, fresh_scores, importances, run_trials
from kneeml.training.studies import counted
from kneeml.workspace import Workspace


def search_recipe(workspace: Workspace, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The changes to adopt, and a summary for the report."""
    job, run_id, scored = _plan(workspace, name)
    study = run_trials(job)
    changes, verdict = confirm(job, study)
    end_search_run(workspace, run_id, job, study, changes, verdict)
    figure = job.chosen_by
    trials = [
        {"number": t.number, "state": t.state.name.lower(), figure: t.value, "params": t.params}
        for t in counted(study)
    ]
    summary = {"format": 1, "study": job.name, "chosen_by": figure, "verdict": verdict}
    summary |= scored | {
        "trials": trials,
        "importances": importances(study),
        "recipe": {key: job.recipe.value(key) for key in job.params.space},
        "beta_follows_alpha": "loss.alpha" in job.params.space
        and "loss.beta" not in job.params.space
        and job.recipe.model_dump()["loss"]["beta"] is None,
        "fresh": fresh_scores(job, study),
    }
    phantom = is_phantom(workspace, workspace.params().models[name])
    (folder := workspace.store / "optuna").mkdir(parents=True, exist_ok=True)
    save_plots(folder, {job.name: draw_search(summary, job.title, phantom)})
    print(f"The search's plots are in {folder / job.name}.svg.")
    return changes, summary


def join_search(workspace: Workspace, name: str) -> str:
    """Run trials of the study that `dvc repro` runs or will run, and decide nothing."""
    params = workspace.params()
    if name not in params.models or not params.section_for(name).search.trials:
        raise KneemlError(f"params.yaml has no model {name} with search.trials above 0.")
    job = _plan(workspace, name)[0]
    return f"Study {job.name} has its {len(counted(run_trials(job)))} trials."


def _plan(workspace: Workspace, name: str) -> tuple[Job, str, dict[str, Any]]:
    """The job, its run in MLflow, and which cases score a trial."""
    whole = load_training_data(workspace, params := workspace.params(), name)
    data, scored_on = whole.for_search(params.gate.min_cases), "about a tenth of the training split"
    if data is whole:
        scored_on = "the validation split, since a start or a teacher knew the training split"
        print(f"Trials are scored on {scored_on}.")
    elif data.parents:
        scored_on = "a part of the training split that no start or teacher had learnt from"
    search = data.section.search
    code = hash_files(Path(searching.__file__))
    study = f"{name}-{data.identify(search.model_dump(include={'space', 'epochs'}), code)}"
    storage = os.environ.get("KNEEML_OPTUNA_URL") or workspace.store / "optuna" / f"{study}.log"
    run_id = search_run(workspace, name, study, search)
    chosen_by = data.criterion().name
    title = criterion_title(chosen_by, data.model.classes, bool(data.model.also))
    log = partial(log_trial, workspace, run_id, chosen_by, title)
    job = Job(study, storage, search, data.section.recipe, data.best_score, log, chosen_by, title)
    return job, run_id, {"cases": len(data.cases(data.val)), "scored_on": scored_on}
