"""`kneeml upgrade` on a workspace of release 2. The tests run in order on one copy."""

import json

import pandas as pd
import pytest

import kneeml
from kneeml.data.manifest import read_csv, used
from kneeml.data.readers.source import PHANTOM_MARK
from tests.end_to_end.shell import run, store
from tests.helpers import save, set_params, snapshot
from tests.hospital import commit_all, files_in, git_objects, leaks, patient_id, write_export
from tests.stages import command

pytestmark = pytest.mark.slow
RELEASE = 2
PEOPLE, SITE, NAMED = range(50), range(100, 120), range(200, 240)


def write_inputs(top):
    write_export(top / "site", SITE)
    save(write_export(top / "pacs", PEOPLE) / PHANTOM_MARK, "")
    save(write_export(top / "named", NAMED) / PHANTOM_MARK, "")
    header, *rows = (top / "named/grades.csv").read_text().splitlines()
    rows = [f"{row},{row.partition('.')[0][:-1]},Zürich" for row in rows]
    save(top / "named/grades.csv", "\n".join([f"{header},person,city", *rows]).encode("cp1252"))


def manifest(top, name):
    return used(read_csv(top / f"lab/artifacts/datasets/{name}/manifest.csv"))


def test_the_old_pipeline_names_the_upgrade_and_loses_nothing(stored):
    before = snapshot(stored / "lab/artifacts")
    assert "Run `kneeml upgrade`" in run(stored / "lab", "dvc", "repro", succeeds=False)
    assert snapshot(stored / "lab/artifacts") == before


def test_the_upgrade_says_who_is_one_person_and_keeps_the_rest(stored, prefect):
    lab, people = stored / "lab", [*PEOPLE, *NAMED]
    before, named = manifest(stored, "pacs"), manifest(stored, "named")
    splits = before.groupby(before["case"].str[-15:-5])["split"].agg(set)
    apart = sum(len(its) > 1 for its in splits)
    assert len(splits) == len(PEOPLE) > apart > 10
    assert len(leaks(files_in(lab / "splits", lab / "store/mlflow"), people)) > 4
    # Only a model that made a mistake has pictures in its report.
    reports = files_in(*lab.glob("store/mlflow/**/report.html"))
    pictured = sorted(reports[name] for name in leaks(reports, people))
    assert 0 < len(pictured) < len(reports)

    said = run(lab, "kneeml", "upgrade", **prefect)
    assert "In pacs, 100 people who were kept apart are 50" in said
    assert f"{apart} of them were in several splits" in said
    assert "knee-oa-01-234 keeps its training" in said
    assert "knee-oa will be trained" in said
    assert "Git's history still holds ids" in said
    assert not list(lab.glob("**/*.bak"))
    after = manifest(stored, "pacs").groupby("person")["split"].agg(set)
    first = [{next(s for s in ("train", "val", "test") if s in its)} for its in splits]
    assert list(after) == first
    assert manifest(stored, "named")[named.columns].equals(named)
    assert "may be too high" in store(lab).get_model_version("knee-oa", 1).description
    assert command(lab, "upgrade").strip() == "This workspace is up to date."

    # A package cannot change, and so keeps its plain hashes until it is exported or deleted.
    left = leaks(files_in(lab / "splits", lab / "store/mlflow", lab / "mlflow.db"), people)
    assert all(name.endswith("trained_on.json") for name in left)
    replaced = files_in(*lab.glob("store/replaced/mlflow/*/report/report.html"))
    assert sorted(replaced.values()) == pictured


def test_models_answer_as_before_claim_nothing_and_are_exported_without_ids(stored):
    lab, before = stored / "lab", pd.read_json(stored / "answers.json")
    command(lab, "export", "models:/knee-oa-01-234/1", stored / "again")
    assert not leaks(files_in(stored / "again"), NAMED)
    readme = (stored / "again/README.md").read_text()
    assert all(text in readme for text in ("kneeml predict . FOLDER", "Ignore that column"))
    assert len(kneeml.load_model(stored / "again").predict(stored / "site")) == 2 * len(SITE)
    for model in ("knee-oa", stored / "export"):
        answers = kneeml.load_model(model, lab).predict(stored / "site")
        assert list(answers["probability"]) == pytest.approx(list(before["probability"]))
        assert not answers["confident"].any()


def test_old_models_are_not_scored_on_later_visits_of_their_patients(stored):
    later = write_export(stored / "later", [*PEOPLE, *SITE], visit=1)
    command(stored / "lab", "evaluate", "models:/knee-oa-site/1", later)
    cases = manifest(stored, "pacs")
    scored = read_csv(stored / "lab/evaluation/predictions.csv")
    assert set(scored["person"]) == set(cases["person"][cases["split"] == "test"])


def test_the_review_keeps_its_decision_and_exports_the_patients_own_id(stored):
    command(stored / "lab", "review", "--reader", "first", "--export", "labels.csv")
    labels = read_csv(stored / "lab/labels.csv")
    assert labels[["person", "label"]].to_numpy().tolist() == [[patient_id(SITE[0]), "3"]]


def test_the_pipeline_runs_and_the_next_commit_names_nobody(stored, prefect):
    lab = stored / "lab"
    said = run(lab, "dvc", "repro", **prefect)
    assert "Running stage 'train@knee-oa'" in said
    assert "Running stage 'train@knee-oa-01-234'" not in said
    assert (
        json.loads((lab / "artifacts/models/knee-oa/decision.json").read_text())["version"] == "2"
    )
    assert leaks(git_objects(lab, "HEAD"), PEOPLE)
    commit_all(lab)
    assert not leaks(git_objects(lab, "HEAD"), [*PEOPLE, *SITE, *NAMED])
    assert patient_id(0) in (lab / "corrections/pacs.csv").read_text()


def test_real_data_on_the_toy_network_gets_a_real_recipe(workspace):
    write_export(workspace.root / "data/ours", range(2))
    model = {"task": "xray", "dataset": "ours", "label": "grade", "classes": {"a": [0], "b": [2]}}
    entries = {"datasets": {"ours": {"task": "xray", "path": "data/ours"}}, "models": {"m": model}}
    set_params(entries | {"format": 1}, workspace.params_file)
    assert "It now has a real recipe" in command(workspace.root, "upgrade")
    params = workspace.params()
    assert (params.models["m"].start_from, params.gate.max_instability) == ("starter", 0.1)
    assert (params.format, params.xray.preprocess.size) == (2, 224)
