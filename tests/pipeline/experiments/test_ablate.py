import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

from kneeml.data.cohort import knee_ids
from kneeml.data.phantoms import crops as xray
from kneeml.data.phantoms import exams as mri
from kneeml.errors import KneemlError
from kneeml.models.sspe.exchange import draw_sequences
from kneeml.pipeline.datasets import add
from kneeml.pipeline.experiments.ablate import QUICK, plan_table
from kneeml.pipeline.experiments.experiment import rate_grid
from kneeml.pipeline.experiments.tables import TABLES, load_table, plan_rows
from kneeml.pipeline.params_file import write_preset
from kneeml.training.data import TrainingData
from kneeml.workspace import Workspace
from kneeml.workspace.params.load import read_values
from kneeml.workspace.params.xray import Xray
from tests.helpers import save
from tests.stages import prepare_data

# These need minutes and several GB for their networks alone, so only their rows are checked.
LARGE = ("backbones", "cnns")
OWN = """task: xray
title: Ours & 100%
features: true
all: {train.epochs: 2}
rows:
  base: {published: 0.9}
  same: {}
  siamese: {network.kind: siamese, exchange.candidates: 0}
  by knee: {split: knee}
"""


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    top = tmp_path_factory.mktemp("ablate")
    xray.write_phantoms(top / "xray", seed=0, count=60)
    mri.write_phantoms(top / "mri", seed=0, count=50, size=32)
    workspace = Workspace(top / "lab")
    write_preset(workspace, "demo")
    for name in ("xray", "mri"):
        save(top / name / "PHANTOMS.txt", "")
        add(workspace, top / name)
        prepare_data(workspace, name)
    return workspace


@pytest.mark.parametrize("name", read_values(TABLES))
@pytest.mark.slow
def test_every_table_runs_on_phantoms(workspace, name, tmp_path):
    plan = plan_table(workspace, name, None, 1, 0, QUICK, rates=1)
    rows = [each.row for each in plan_table(workspace, name, None, 1, 0, {}).experiments]
    assert len({(row.data.section.model_dump_json(), row.by_knee) for row in rows}) == len(rows)
    if name not in LARGE:
        assert "on phantoms" in plan.carry_out(tmp_path)
        assert pd.read_csv(tmp_path / "table.csv")["auc"].between(0, 1).all()


@pytest.mark.slow
def test_a_users_table_is_paired_escaped_and_resumed(workspace, tmp_path):
    plan = plan_table(workspace, str(save(tmp_path / "own.yaml", OWN)), None, 2, 0, {})
    assert plan.time_left().startswith("8 trainings")
    first = plan.carry_out(tmp_path)
    rows = pd.read_csv(tmp_path / "table.csv", index_col="row")
    assert rows["auc_lead"]["same"] == 0
    assert rows["auc_lead_low"]["same"] == -rows["auc_lead_high"]["same"]
    assert rows["auc_lead"]["siamese"] == pytest.approx(
        rows["auc"]["siamese"] - rows["auc"]["base"]
    )
    assert pd.isna(rows["auc_lead"]["by knee"])
    assert r"Ours \& 100\%" in (latex := (tmp_path / "table.tex").read_text())
    assert latex.count(r"\hline") == 3
    assert {path.stem for path in tmp_path.glob("*.svg")} == {"table", "curves", "features"}

    defined = json.loads((tmp_path / "rows.json").read_text())["siamese"]
    assert (defined["recipe"]["network"]["kind"], defined["split"]) == ("siamese", "person")
    assert "over people and seeds" in first
    assert [(workspace.root / file).exists() for file in defined["weights"]] == [True, True]
    assert rows["parameters"]["base"] == rows["parameters"]["same"] > 1000

    again = plan_table(workspace, str(tmp_path / "own.yaml"), None, 2, 0, {})
    assert again.time_left().startswith("0 trainings")
    assert again.carry_out(tmp_path) == first


def test_a_rate_is_chosen_on_validation_data_and_only_its_runs_are_scored(workspace, tmp_path):
    table = "{task: xray, title: T, rates: 2, all: {train.epochs: 1, train.seed: 7}, rows: {a: {}}}"
    name = str(save(tmp_path / "tuned.yaml", table))

    def plan(seeds):
        return plan_table(workspace, name, None, seeds, 0, {})

    killed = plan(2).experiments[0]
    assert killed.trainings_left() == 3
    next(killed.untrained()).training()
    (experiment,) = (resumed := plan(2)).experiments
    assert experiment.trainings_left() == 2
    printed = resumed.carry_out(tmp_path)

    (grid,), data = experiment.grids, experiment.folds[0].data
    truth = data.cases(data.val).labels
    aucs = [roc_auc_score(truth, np.diff(run.training()["val_logits"])) for run in grid]
    first, second = experiment.runs
    (loser,) = (run for run in grid if run is not first)
    assert [run.training()["rank"][0] for run in grid] == pytest.approx(aucs)
    assert first.training()["rank"][0] == pytest.approx(max(aucs))
    assert second.recipe == first.recipe.changed({"train.seed": 8})
    assert [run.scored_file.exists() for run in (first, second, loser)] == [True, True, False]
    assert f"best of 2 on validation data: a, {first.recipe.train.learning_rate}." in printed
    assert [plan(seeds).experiments[0].trainings_left() for seeds in (2, 3)] == [0, 1]


def test_a_larger_grid_of_rates_holds_each_smaller_one():
    grid = [1e-4, 3e-4, 3.3e-5, 9e-4, 1.1e-5]
    assert [rate_grid(1e-4, count) for count in (1, 3, 5)] == [grid[:1], grid[:3], grid]


def test_the_methods_rows_have_the_same_knees_steps_and_sequences_on_few_knees_too(workspace):
    plans = [plan_table(workspace, "method", None, 3, 0, {}, most_cases=n) for n in (None, 12)]
    for plan in plans:
        runs = [experiment.folds[0] for experiment in plan.experiments]
        assert all(run.data.train.equals(runs[0].data.train) for run in runs)
        assert len({(run.steps, run.drawn) for run in runs}) == 1
        assert [experiment.trainings_left() for experiment in plan.experiments] == [5] * 5
        budget = f"same {len(runs[0].learnt)} cases, for {runs[0].steps} steps, with 1 pass "
        assert budget in plan.caption
        for run in runs:
            drawn = draw_sequences(torch.arange(16) % 2, run.recipe.exchange).distinct()
            assert sorted(drawn.target.tolist()) == list(range(16))
    every, few = (plan.experiments[0].folds[0] for plan in plans)
    people = every.data.train["person"].isin(few.data.train["person"])
    assert few.data.train.equals(every.data.train[people])
    assert 10 < len(few.learnt) <= 12 < len(every.learnt)
    assert few.drawn == pytest.approx(every.drawn, abs=1)
    assert few.data.val.equals(every.data.val)


def test_cross_validation_scores_each_person_once_and_never_the_test_split(workspace):
    plan = plan_table(workspace, "split", None, 1, 3, QUICK, rates=1)
    by_person, by_knee = (experiment.runs for experiment in plan.experiments)
    scored = pd.concat(run.scored for run in by_person)
    folder = workspace.root / "data/xray/kneeKL224"
    assert scored.index.is_unique
    assert len(scored) == len([p for p in folder.glob("*/[02]/*") if "test" not in p.parts])
    for run in by_person:
        parts = [set(part["person"]) for part in (run.data.train, run.data.val, run.scored)]
        assert len(set.union(*parts)) == sum(map(len, parts))
        assert "test" not in set(run.data.train["split"])
    assert set(by_knee[0].data.train["person"]) & set(by_knee[0].scored["person"])


def test_a_misspelt_change_names_its_row(workspace):
    with pytest.raises(KneemlError, match=r"Row `Plain ViT`: the recipe has no key train\.epoch\b"):
        plan_table(workspace, "method", None, 1, 0, {"train.epoch": 1})


def test_the_rows_are_what_their_names_say_whatever_the_workspace_has():
    def recipes(**recipe):
        data = TrainingData(None, Xray(recipe=recipe), None, None, None)
        return [row.recipe for row in plan_rows(load_table("method"), data, {})]

    network = {"context_tokens": 12, "shuffle": False, "band": True, "severity": True}
    odd = {"network": network | {"stem": "resnet18", "blocks": 2}, "exchange": {"candidates": 0}}
    plain, sspe, exchange, hybrid, _ = rows = recipes(
        **odd,
        loss={"hybrid": False, "alpha": 0.9, "consistency": 1.0},
        augment={"mirror": 0.3},
        train={"clip": 0.1, "optimizer": "adam"},
    )
    assert rows == recipes()
    assert (plain.network.context_tokens, plain.network.head) == (None, "class")
    assert [r.network.shuffle for r in (plain, sspe)] == [False, True]
    assert [r.exchange.candidates for r in (sspe, exchange)] == [0, 1]
    assert [r.loss.hybrid for r in (exchange, hybrid)] == [False, True]


def test_no_published_figure_stands_beside_phantoms(workspace):
    plan = plan_table(workspace, "method", None, 1, 0, QUICK)
    assert not plan.table.published_rows
    assert not any(experiment.row.published for experiment in plan.experiments)


def test_a_knees_visits_are_one_knee():
    cases = pd.DataFrame({"person": list("aaabb"), "side": ["L", "L", "R", "", ""]})
    assert list(pd.factorize(knee_ids(cases))[0]) == [0, 0, 1, 2, 3]
