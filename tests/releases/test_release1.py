"""Programs written against release 1 keep working, and what it stored still opens.

The tests run in order on one copy: before `kneeml upgrade`, and after it.
"""

import json
import math
import sys
from pathlib import Path

import optuna
import pandas as pd
import pytest

import kneeml
from kneeml.data.manifest import read_csv
from kneeml.pipeline.inbox import score_new
from kneeml.training.studies import counted, open_study
from kneeml.workspace import Workspace
from tests.end_to_end.shell import as_text, run, served, stages_run, store
from tests.helpers import save, snapshot
from tests.stages import command

pytestmark = pytest.mark.slow
RELEASE = 1
MODELS = ("knee-oa", "knee-acl")


def assert_holds(found, expected):
    """All that release 1 gave is there, unchanged. Later releases may add fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value)
    elif isinstance(expected, list):
        for one, other in zip(found, expected, strict=True):
            assert_holds(one, other)
    elif expected is None:
        assert found is None or math.isnan(found)  # A missing number is now NaN.
    else:
        assert found == pytest.approx(expected, abs=1e-6)


def expected(top):
    return json.loads((top / "expected.json").read_text())


def check_the_program(top):
    run(top, sys.executable, Path(__file__).with_name("program.py"), top, "found.json")
    now, then = json.loads((top / "found.json").read_text()), expected(top)
    # A seed now draws other candidates, so these keep their form and not their values.
    assert list(map(len, now["sequences"])) == list(map(len, then.pop("sequences")))
    assert type(now["loss"]) is type(then.pop("loss"))
    assert_holds(now, then)


def test_the_program_gives_the_same_results(stored):
    check_the_program(stored)


def test_the_registry_the_study_and_the_scored_batch_open_whole(stored):
    lab = stored / "lab"
    shown = command(lab, "models")
    assert shown.count("champion is version 1") == shown.count(" UTC  ") == 2
    (journal,) = lab.glob("store/optuna/*.log")
    trials = counted(open_study(journal.stem, journal))
    assert [trial.state for trial in trials] == [optuna.trial.TrialState.COMPLETE] * 2
    assert (
        "Nothing new among the 24" in score_new(Workspace(lab), "knee-oa", lab / "inbox").lines[0]
    )


@pytest.mark.parametrize(("folder", "model"), [("lab", "knee-oa"), ("export", ".")])
def test_the_champion_and_the_export_serve(stored, folder, model):
    wanted = expected(stored)["export"][0]
    (knee,) = stored.glob(f"outside/**/{wanted['source']}")
    with served(stored / folder, model) as post:
        (answer,) = post({"image": as_text(knee.read_bytes()), "source": knee.name})
    assert_holds(answer, wanted)


def test_commands_write_over_what_release_1_wrote(stored):
    lab = stored / "lab"
    before = (lab / "answers.csv").read_text()
    command(lab, "predict", "knee-oa", "inbox", "-o", "answers.csv")
    assert (lab / "answers.csv.bak").read_text() == before
    old, new = (pd.read_csv(lab / name) for name in ("answers.csv.bak", "answers.csv"))
    pd.testing.assert_frame_equal(new.iloc[:, : len(old.columns)], old, atol=1e-4)
    command(lab, "explain", "knee-oa", sorted(lab.glob("inbox/*"))[0])


def test_the_old_pipeline_stops_and_loses_nothing(stored):
    lab = stored / "lab"
    before = snapshot(lab / "artifacts")
    run(lab, "dvc", "repro", succeeds=False)
    assert "Run `kneeml upgrade`" in command(lab, "data", "demo", succeeds=False)
    assert snapshot(lab / "artifacts") == before


def test_the_upgrade_keeps_edits_splits_and_trainings(stored, prefect):
    lab = stored / "lab"
    save(lab / "flows/score.py", edited := (lab / "flows/score.py").read_text() + "# Ours.\n")
    save(lab / ".gitignore", (lab / ".gitignore").read_text() + "/ours\n")
    manifest = read_csv(lab / "artifacts/datasets/knees/manifest.csv")
    said = run(lab, "kneeml", "upgrade", **prefect)
    assert all(f"{name} keeps its training" in said for name in MODELS)
    assert [path.read_text() for path in lab.glob("flows/*.bak")] == [edited]
    assert not (lab / "dvc.yaml.bak").exists()
    assert "/ours" in (lab / ".gitignore").read_text()
    # Today's rule would draw a test split from these people's `train`.
    assert read_csv(lab / "artifacts/datasets/knees/manifest.csv")[manifest.columns].equals(
        manifest
    )
    before = snapshot(lab / "flows"), (lab / "dvc.lock").read_text()
    assert command(lab, "upgrade").strip() == "This workspace is up to date."
    assert (snapshot(lab / "flows"), (lab / "dvc.lock").read_text()) == before
    check_the_program(stored)


def test_the_same_weights_are_packaged_anew_and_give_the_same_answers(stored):
    lab = stored / "lab"
    assert stages_run(run(lab, "dvc", "repro")) == {"check", "package", "promote", "report"}
    client = store(lab)
    assert len({client.get_model_version("knee-oa", number).run_id for number in (1, 2)}) == 1
    for name, folder in (("knee-oa", "outside"), ("knee-acl", "exams")):
        old, new = (
            kneeml.load_model(f"models:/{name}/{number}", lab).predict(stored / folder)
            for number in (1, 2)
        )
        assert list(new["probability"]) == pytest.approx(list(old["probability"]), abs=1e-6)


def test_real_films_get_the_same_answers_from_the_old_code_and_the_new(stored, real_data):
    films = sorted(real_data.glob("films/images/*"))[::4]
    old, new = (
        kneeml.load_model(f"models:/knee-oa/{number}", stored / "lab").predict(films)
        for number in (1, 2)
    )
    columns = ["source", "side", "x1", "y1", "x2", "y2", "prediction", "probability"]
    assert_holds(new[columns].to_dict("records"), old[columns].to_dict("records"))
