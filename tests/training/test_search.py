"""Real Optuna studies, of a formula in place of training."""

import os
from dataclasses import replace
from itertools import count

import pytest
from optuna.trial import TrialState

from kneeml.errors import TrainingFailed
from kneeml.training.search import Job, confirm, fresh_scores, run_trials
from kneeml.training.studies import counted
from kneeml.workspace.params.xray import Recipe, XraySearch
from tests.helpers import in_another_process

PAPER = {"loss.epsilon": 0.2, "loss.alpha": 0.3, "exchange.candidates": 2}


def likes_alpha(recipe, on_epoch):
    return 0.5 + recipe.loss.alpha / 2


def ignore(trial):
    pass


def job(folder, evaluate=likes_alpha, **params):
    return Job(
        "study",
        folder / "study.log",
        XraySearch(**{"trials": 6} | params),
        Recipe(),
        evaluate,
        ignore,
        "auc",
        "AUC",
    )


def killed_in_trial_four(folder):
    seen = []

    def evaluate(recipe, on_epoch):
        seen.append(recipe)
        return os._exit(9) if len(seen) == 4 else likes_alpha(recipe, on_epoch)

    run_trials(job(folder, evaluate))


def test_it_starts_from_the_paper_and_gives_trials_the_same_knees_and_steps(tmp_path):
    seen = []
    study = run_trials(job(tmp_path, lambda recipe, _: seen.append(recipe) or 0.5))
    assert study.trials[0].params == PAPER
    assert len({recipe.exchange.candidates for recipe in seen}) > 1
    for recipe in seen:
        assert recipe.train == Recipe().changed({"train.epochs": 2}).train
        assert recipe.loss.full_weight() == 1 - recipe.loss.alpha


def test_a_killed_search_resumes(tmp_path):
    assert in_another_process(killed_in_trial_four, tmp_path) == 9
    before = job(tmp_path).study().trials
    assert before[3].state == TrialState.RUNNING
    study = run_trials(job(tmp_path))
    assert counted(study)[:3] == before[:3]
    assert len({trial.params["loss.alpha"] for trial in counted(study)}) == len(counted(study)) == 6
    unbroken = run_trials(job(tmp_path / "unbroken")).trials
    assert [trial.params for trial in counted(study)] == [trial.params for trial in unbroken]
    assert not study.get_trials(states=[TrialState.RUNNING, TrialState.WAITING])
    assert len(run_trials(job(tmp_path)).trials) == 7


def killed_in_write(number, lost_bytes, short):
    writes = count(1)

    def die(file):
        if next(writes) == number:
            os.ftruncate(file, os.fstat(file).st_size - lost_bytes)
            os._exit(9)

    os.fsync = die  # Optuna calls it after each write, while it holds the journal's lock.
    run_trials(short)


@pytest.mark.parametrize("lost_bytes", [0, 5])
def test_a_search_resumes_after_a_kill_in_any_write(tmp_path, monkeypatch, lost_bytes):
    # A trial that no worker has signed yet is given this long.
    monkeypatch.setattr("kneeml.training.studies.HEARTBEAT_SECONDS", 0)
    unbroken = job(tmp_path / "unbroken", trials=2)
    expected = [trial.params for trial in run_trials(unbroken).trials]
    for number in range(1, len(unbroken.storage.read_bytes().splitlines()) + 1):
        short = job(tmp_path / f"write {number}", trials=2)
        assert in_another_process(killed_in_write, number, lost_bytes, short) == 9
        assert in_another_process(run_trials, short) == 0
        assert [trial.params for trial in counted(short.study())] == expected


def test_a_failed_trial_fails_alone_and_weak_ones_are_pruned(tmp_path):
    values = iter([0.9, None, 0.9, 0.9, 0.6, 0.95])

    def evaluate(recipe, on_epoch):
        if (value := next(values)) is None:
            raise TrainingFailed("Training diverged.")
        on_epoch(1, {"val_auc": value})
        return value

    states = [trial.state.name for trial in run_trials(job(tmp_path, evaluate)).trials]
    assert states == ["COMPLETE", "FAIL", "COMPLETE", "COMPLETE", "PRUNED", "COMPLETE"]


def test_a_slow_start_is_not_pruned(tmp_path):
    curves = iter([[0.8, 0.9, 0.9, 0.9]] * 3 + [[0.5, 0.91, 0.92, 0.93], [0.5, 0.6, 0.99, 0.99]])

    def evaluate(recipe, on_epoch):
        for epoch, value in enumerate(next(curves), start=1):
            on_epoch(epoch, {"val_auc": value})
        return value

    slow, weak = run_trials(job(tmp_path, evaluate, trials=5, epochs=4)).trials[3:]
    assert (slow.value, weak.state, weak.last_step) == (0.93, TrialState.PRUNED, 2)


@pytest.mark.slow
def test_two_workers_share_the_budget(tmp_path):
    study = run_trials(job(tmp_path, workers=2))
    assert len({trial.params["loss.alpha"] for trial in counted(study)}) == len(counted(study)) == 6


def test_no_trial_starts_after_the_time_budget(tmp_path):
    assert len(run_trials(job(tmp_path, minutes=1e-9)).trials) == 1


def test_a_winner_must_win_again_on_fresh_seeds(tmp_path):
    real = job(tmp_path)
    study = run_trials(real)
    assert confirm(real, study)[0] == study.best_params != PAPER
    best = 0.5 + study.best_params["loss.alpha"] / 2
    # They are kept, so nothing trains again.
    kept = fresh_scores(replace(real, evaluate=None), real.study())
    assert kept == {"winner": [best, best], "recipe": [0.65, 0.65]}

    def lucky(recipe, on_epoch):
        return likes_alpha(recipe, on_epoch) * (1 if recipe.train.seed == 0 else -1)

    fluke = replace(real, name="other", evaluate=lucky)
    changes, verdict = confirm(fluke, run_trials(fluke))
    assert not changes
    assert "not adopted" in verdict

    def barely(recipe, on_epoch):
        return likes_alpha(recipe, on_epoch) / 1000

    slight = replace(real, name="slight", evaluate=barely)
    assert "not adopted" in confirm(slight, run_trials(slight))[1]


def test_a_tie_in_kappa_goes_to_the_higher_auc_and_a_winner_needs_twice_the_lead(tmp_path):
    def evaluate(recipe, on_epoch):
        if on_epoch:
            on_epoch(1, {"val_kappa": 0.5, "val_auc": recipe.loss.alpha})
        return 0.5 if on_epoch or recipe.loss.alpha == 0.3 else 0.507

    graded = replace(job(tmp_path, evaluate), chosen_by="kappa", title="kappa")
    study = run_trials(graded)
    best = max(study.trials, key=lambda trial: trial.params["loss.alpha"])
    assert confirm(graded, study)[1] == (
        f"Trial {best.number} is not adopted: on fresh seeds its kappa is 0.5070 against 0.5000, "
        "and it has to lead by 0.01 on each. It did on 0 of 2."
    )


def test_any_parameter_can_be_searched_and_beta_freed(tmp_path):
    space = {"loss.beta": {"low": 0.1, "high": 2.0}, "network.positions": ["learned", "2d"]}
    first, *others = run_trials(job(tmp_path, space=space)).trials
    assert first.params == {"loss.beta": 0.7, "network.positions": "learned"}
    assert all(trial.params["loss.beta"] != 0.7 for trial in others)
