"""One workspace of X-ray phantoms, taken through the commands that a user types."""

import json
import random
import re

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from kneeml.workspace import Workspace
from tests.end_to_end.shell import run, stages_run, store
from tests.helpers import set_params
from tests.stages import command, run_stages


def test_the_report_states_what_the_predictions_show(lab):
    folder = lab / "artifacts/models/knee-oa"
    rows = pd.read_csv(folder / "report/predictions.csv")
    figures = json.loads((folder / "metrics.json").read_text())
    assert len(rows) == len(list(lab.glob("data/drawn/*/test/[02]/*.png"))) == figures["cases"]
    assert (rows["truth"] == "KL-" + rows["source"].str.split("/").str[2]).all()
    area = roc_auc_score(rows["truth"] == "KL-2", rows["probability"])
    assert figures["auc"] == pytest.approx(area)
    assert figures["accuracy"] == pytest.approx((rows["truth"] == rows["prediction"]).mean())
    sick, called = rows["truth"] == "KL-2", rows["prediction"] == "KL-2"
    assert figures["ppv"] == pytest.approx(sick[called].mean())
    assert figures["brier"] == pytest.approx(((rows["probability"] - sick) ** 2).mean())
    page = (folder / "report/report.html").read_text()
    assert f"Of {sick.sum()} knees labelled KL-2 it found {(sick & called).sum()}," in page
    facts = ("Test results, on phantoms", "Leaving out KL-1", "the only model", "for 12 epochs")
    assert [fact for fact in facts if fact not in page] == []
    assert "Published" not in page


def test_validation_figures_come_first(lab):
    area = json.loads((lab / "artifacts/models/knee-oa/choose_on.json").read_text())["val_auc"]
    listed = command(lab, "models")
    assert "champion is version 1" in listed
    assert listed.index(f"to choose on: {area:.3f}") < listed.index("Test split")


def test_the_run_holds_its_lineage(lab):
    client = store(lab)
    version = client.get_model_version_by_alias("knee-oa", "champion")
    data = client.get_run(version.run_id).data
    assert data.params["network.backbone"] == "test_vit"
    assert data.tags["data_hash"] in (lab / "dvc.lock").read_text()
    curve = client.get_metric_history(version.run_id, "val_auc")
    assert len(curve) == int(data.params["train.epochs"])
    assert version.tags["gate.floor"].startswith("passed")
    card = command(lab, "models", "knee-oa")
    assert card.strip() == version.description.strip()
    assert all(fact in card for fact in (version.run_id, data.tags["data_hash"], "- AUC"))
    kept = client.list_artifacts(version.run_id, version.tags["model_id"])
    assert {"params.yaml", "dvc.lock", "data.dvc"} <= {file.path.split("/")[1] for file in kept}


def test_trials_are_child_runs(lab):
    client = store(lab)
    experiment = [client.get_experiment_by_name("knee-oa").experiment_id]
    (parent,) = client.search_runs(experiment, "run_name = 'search'")
    trials = client.search_runs(experiment, f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    assert len({trial.data.params["loss.alpha"] for trial in trials}) == 4
    assert all("trial_auc" in trial.data.metrics for trial in trials)
    plots = lab / "store/optuna" / f"{parent.data.tags['study']}.svg"
    assert "Search, on phantoms" in plots.read_text(encoding="utf-8")
    (best,) = [trial.info.run_name for trial in trials if "(best, " in trial.info.run_name]
    assert best.startswith(f"trial {parent.data.metrics['best_trial']:.0f} ")


@pytest.mark.slow
def test_training_adopts_the_rate_that_the_search_finds(scratch_lab):
    space = {"train.learning_rate": {"low": 1e-9, "high": 2e-3}}
    changes = {"xray.search.space": space, "xray.search.trials": 2, "xray.search.fresh_seeds": 1}
    changes |= {"xray.recipe.train.learning_rate": 1e-9, "xray.recipe.train.epochs": 1}
    set_params(changes, scratch_lab / "params.yaml")
    run_stages(Workspace(scratch_lab), "knee-oa", "search", "train")
    folder = scratch_lab / "artifacts/models/knee-oa"
    found = json.loads((folder / "tuned.json").read_text())["train.learning_rate"]
    trained = json.loads((folder / "run.json").read_text())["params"]
    assert float(trained["train.learning_rate"]) == found > 1e-6


def test_a_second_run_does_nothing_new_even_in_another_place(scratch_lab):
    assert stages_run(run(scratch_lab, "dvc", "repro")) == {"check", "promote"}
    knee = next(scratch_lab.glob("data/drawn/*/test/0/*.png"))
    for model in ("knee-oa", "models:/knee-oa/1"):
        assert "1 scored" in command(scratch_lab, "predict", model, knee)
    assert "no previous" in command(
        scratch_lab, "predict", "knee-oa@previous", knee, succeeds=False
    )
    assert len(store(scratch_lab).search_model_versions()) == 1


@pytest.mark.slow
def test_shuffled_labels_retrain_without_preprocessing_and_pass_only_by_force(scratch_lab, capsys):
    knees = sorted(scratch_lab.glob("data/drawn/*/train/*/*.png"))
    for knee, other in zip(knees, random.Random(0).sample(knees, len(knees)), strict=True):
        knee.rename(other.with_name(knee.name))
    changes = {"xray.recipe.train.epochs": 6, "xray.search.trials": 0}
    set_params(changes, scratch_lab / "params.yaml")
    assert "preprocess" not in stages_run(run(scratch_lab, "dvc", "repro", "cohort"))
    assert "training_data.json" in run(scratch_lab, "dvc", "status", "train@knee-oa")
    run_stages(Workspace(scratch_lab), "knee-oa", "search", "train", "package", "promote")
    assert "version 2 is not promoted" in capsys.readouterr().out

    def kneeml(*words, **options):
        return command(scratch_lab, *words, **options)

    assert "needs a reason" in kneeml("promote", "knee-oa", "2", "--force", succeeds=False)
    kneeml("promote", "knee-oa", "2", "--force", "--reason", "for the workshop")
    kneeml("rollback", "knee-oa", "--reason", "it is over")
    shown = kneeml("models")
    assert "champion is version 1" in shown
    assert re.search(r"UTC  \S.* forced \(past .*floor.*\) version 2: for the workshop", shown)
    assert re.search(r"\n  2 .*failed .*floor.*set aside", shown)
    assert "rolled back to version 1: it is over" in shown


@pytest.mark.slow
def test_a_leak_stops_the_pipeline_and_is_named(scratch_lab):
    knee = next(scratch_lab.glob("data/drawn/*/train/0/*.png"))
    knee.rename(knee.parents[2] / "test/0" / knee.name)
    output = run(scratch_lab, "dvc", "repro", succeeds=False)
    assert f"test/0/{knee.name}" in output
    assert "train" not in stages_run(output)


def test_a_misspelt_key_stops_before_any_work(scratch_lab):
    set_params({"xray.recipe.loss.alfa": 0.1}, scratch_lab / "params.yaml")
    output = run(scratch_lab, "dvc", "repro", succeeds=False)
    assert "xray.recipe.loss.alfa: unknown key" in output
    assert stages_run(output) == {"check"}
