"""`dvc exp run` in a workspace from `kneeml init`, and a model that builds on another."""

import json

import pytest
from safetensors.numpy import load_file

from kneeml.data.manifest import read_csv
from kneeml.data.phantoms.crops import write_phantoms
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.training.scores import rank
from kneeml.workspace import Workspace
from tests.end_to_end.shell import run, store
from tests.helpers import save, set_params
from tests.stages import MODEL_STAGES, command, prepare_data, run_stages

pytestmark = pytest.mark.slow
AUTHOR = {f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def test_experiments_run_in_a_queue_or_in_place_and_move_no_alias(scratch_lab):
    """The guide to training runs one with --temp."""

    def dvc(*words):
        return run(scratch_lab, "dvc", *words, **AUTHOR)

    # Without a git identity, `kneeml init` leaves its first commit to the user.
    run(scratch_lab, "git", "add", "dvc.lock")
    run(scratch_lab, "git", "commit", "-m", "Start", **AUTHOR)
    # More views of the same weights: no training, and a model that can pass the gate.
    set_params({"gate.margin": 0.5}, scratch_lab / "params.yaml")
    dvc("exp", "run", "--queue", "-n", "fp32", "-S", "xray.int8=false", "-S", "xray.test_views=5")
    dvc("exp", "run", "--run-all")
    assert "fp32" in (shown := dvc("exp", "show", "--csv"))
    assert "Failed" not in shown
    dvc("exp", "run", "-n", "here", "-S", "xray.test_views=7", "promote")

    client = store(scratch_lab)
    versions = client.search_model_versions()
    assert len(versions) == 3
    assert all(version.tags["gate.floor"].startswith("passed") for version in versions)
    assert "test.auc" in client.get_model_version("knee-oa", 2).tags
    assert client.get_registered_model("knee-oa").aliases == {"champion": 1}


def test_a_model_has_its_own_data_sets_recipe_and_start(scratch_lab, tmp_path):
    write_phantoms(tmp_path / "second", seed=1, count=40)
    save(tmp_path / "second" / PHANTOM_MARK, "")
    command(scratch_lab, "data", "add", tmp_path / "second", "--grades", "0-1,2-4", "--own-ids")
    own = {"datasets": ["drawn", "second"], "start_from": "knee-oa"}
    own["recipe"] = {"train": {"epochs": 1, "learning_rate": 1e-6}}
    model = {"task": "xray", "label": "grade", "classes": {"mild": [0, 1], "worse": [2, 3, 4]}}
    changes = {"models.knee-oa-01-234": model | own, "xray.search.trials": 0}
    set_params(changes, scratch_lab / "params.yaml")
    prepare_data(Workspace(scratch_lab), "second")
    run(scratch_lab, "dvc", "repro", "--single-item", "cohort@knee-oa-01-234")
    run_stages(Workspace(scratch_lab), "knee-oa-01-234", *MODEL_STAGES[1:])

    old, new = (scratch_lab / "artifacts/models" / name for name in ("knee-oa", "knee-oa-01-234"))
    record = json.loads((new / "run.json").read_text())
    assert (len(record["history"]), record["params"]["model.dataset"]) == (1, "drawn + second")
    before, after = (load_file(folder / "weights.safetensors") for folder in (old, new))
    change = max(abs(after[key] - before[key]).max() for key in before)
    assert change < 1e-3
    # The start's weights stay as they are unless the epoch beats them.
    epoch, start = (rank(s, record["chosen_by"]) for s in (record["history"][0], record["start"]))
    is_beaten = epoch > start
    assert (change > 0) == is_beaten == record["best_epoch"]
    # Both data sets number their people alike.
    people = set(read_csv(new / "report/predictions.csv")["person"])
    assert {"1000004", "second/1000004"} <= people
    assert "site second" in (new / "report/report.html").read_text().lower()

    set_params({"models.knee-oa-01-234.leave_out": "second"}, scratch_lab / "params.yaml")
    run_stages(Workspace(scratch_lab), "knee-oa-01-234", "train", "package", "promote", "report")
    figures = json.loads((new / "metrics.json").read_text())
    assert figures["outside_cases"] + figures["outside_refused"] == 80
    assert "second/1000004" not in set(read_csv(new / "report/predictions.csv")["person"])
