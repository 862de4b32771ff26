"""A search as MLflow shows it."""

from functools import partial

from kneeml.registry.trials import end_search_run, log_trial, search_run
from kneeml.training.search import Job, run_trials
from kneeml.workspace.params.recipe import Search
from kneeml.workspace.params.xray import Recipe


def test_the_best_trial_says_whether_it_was_adopted(workspace, store, tmp_path):
    search = Search(trials=3, space={"loss.alpha": {"low": 0.0, "high": 1.0}})
    run_id = search_run(workspace, "knee-oa", "study", search)
    log, recipe = partial(log_trial, workspace, run_id, "auc", "AUC"), Recipe()

    def evaluate(tried, _):
        return abs(tried.loss.alpha - recipe.loss.alpha)

    job = Job("study", tmp_path / "study.log", search, recipe, evaluate, log, "auc", "AUC")
    study = run_trials(job)
    for changes, outcome in [({}, "not adopted"), (study.best_params, "adopted")]:
        end_search_run(workspace, run_id, job, study, changes, "a verdict")
        run = store.get_run(run_id)
        names = [one.info.run_name for one in store.search_runs([run.info.experiment_id])]
        (marked,) = [name for name in names if "(" in name]
        assert marked.startswith(f"trial {study.best_trial.number} ")
        assert marked.endswith(f"={study.best_params['loss.alpha']:.3g} (best, {outcome})")
    assert run.data.params["search.space.loss.alpha.high"] == "1.0"
    assert (run.data.metrics["trials"], run.data.metrics["best_trial_auc"]) == (3, study.best_value)
