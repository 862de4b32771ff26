"""No patient reaches Git, MLflow or a model, and a colleague still gets the same splits."""

import json

import pytest

from kneeml.data.manifest import read_csv, used
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.pipeline.inbox import score_new
from kneeml.pipeline.stages.index import index
from kneeml.workspace import Workspace
from tests.end_to_end.shell import run
from tests.helpers import save, set_params
from tests.hospital import commit_all, files_in, git_objects, leaks, patient_id, write_export
from tests.stages import command

pytestmark = pytest.mark.slow
PEOPLE, OTHERS = range(60), range(100, 125)
# The network is barely trained, and the gate is not on trial.
CHANGES = {"xray.search.trials": 0, "xray.recipe.train.epochs": 6, "gate.min_cases": 6}
CHANGES |= {"gate.min_auc": 0.5, "gate.max_instability": 1.0, "gate.max_calibration_error": 1.0}


@pytest.fixture(scope="module")
def study(tmp_path_factory, prefect):
    """A workspace in which every command has met the marker."""
    top = tmp_path_factory.mktemp("privacy")
    save(write_export(top / "pacs", PEOPLE) / PHANTOM_MARK, "")
    run(top, "kneeml", "init", lab := top / "lab")
    command(lab, "data", "add", "../pacs")
    set_params(CHANGES, lab / "params.yaml")
    with (lab / "corrections/pacs.csv").open("a") as file:
        file.write(f"{patient_id(0)}L.dcm,,,,,,yes\n")
    run(lab, "dvc", "repro", **prefect)
    if "no champion" in command(lab, "models"):
        command(lab, "promote", "knee-oa", 1, "--force", "--reason", "for a test")

    write_export(lab / "films", OTHERS)
    command(lab, "predict", "knee-oa", "films", "-o", "grades.csv", "--page", "flows/grades.html")
    command(lab, "explain", "knee-oa", f"films/{patient_id(100)}L.dcm")
    command(lab, "evaluate", "knee-oa", "films")
    command(lab, "adapt", "knee-oa", "films", "--quick")
    command(lab, "compare", "knee-oa", "models:/knee-oa-site/1")
    command(lab, "crossval", "knee-oa", "--folds", 2, "--register", "both")
    score_new(Workspace(lab), "knee-oa", lab / "films")
    for number, model in enumerate(["knee-oa", "models:/knee-oa-site/1", "models:/both/1"]):
        command(lab, "export", model, top / f"exports/{number}")
    commit_all(lab)
    return lab


def test_the_search_would_find_a_leak(study):
    private = [study / "artifacts/datasets/pacs/manifest.csv", study / "flows/grades.html"]
    assert leaks(files_in(*private), PEOPLE) == sorted(map(str, private))


def test_git_mlflow_and_exports_name_nobody(study):
    stores = files_in(study / "mlflow.db", study / "store/mlflow", study.parent / "exports")
    assert any(name.endswith("splits/pacs.json") for name in stores)
    assert not leaks(stores | git_objects(study), [*PEOPLE, *OTHERS])
    secret = (study / "data/secret.key").read_bytes().strip()
    assert not any(secret in data for data in (stores | git_objects(study)).values())


def test_headers_keep_each_patient_in_one_split_and_out_of_later_tests(study, tmp_path):
    cases = used(read_csv(study / "artifacts/datasets/pacs/manifest.csv"))
    splits = cases.groupby("person")["split"].agg(set)
    assert list(splits.index) == list(map(patient_id, PEOPLE))
    assert {len(its) for its in splits} == {1}

    later = write_export(tmp_path / "later", [*PEOPLE, *OTHERS], visit=1)
    command(study, "evaluate", "models:/knee-oa-site/1", later, "-o", tmp_path / "out")
    scored = set(read_csv(tmp_path / "out/predictions.csv")["person"])
    assert scored == set(splits.index[splits == {"test"}])


def test_a_colleague_who_pulls_the_data_gets_the_same_splits_and_corrections(study, tmp_path):
    run(study, "dvc", "remote", "add", "--local", "-d", "shared", str(tmp_path / "remote"))
    run(study, "dvc", "push", "data.dvc", "corrections.dvc")
    run(tmp_path, "git", "clone", str(study), "clone")
    run(clone := tmp_path / "clone", "kneeml", "init", ".")
    assert "dvc pull" in command(clone, "data", "add", study.parent / "pacs", succeeds=False)

    run(clone, "dvc", "remote", "add", "--local", "-d", "shared", str(tmp_path / "remote"))
    run(clone, "dvc", "pull", "data.dvc", "corrections.dvc")
    assert patient_id(0) in (clone / "corrections/pacs.csv").read_text()
    # The record decides, and not the draw: one person is moved in it by hand.
    record = json.loads((clone / "splits/pacs.json").read_text())
    record["people"][next(c for c, split in record["people"].items() if split == "test")] = "train"
    save(clone / "splits/pacs.json", json.dumps(record))
    index(Workspace(clone), "pacs")
    ours, theirs = (
        used(read_csv(Workspace(top).dataset("pacs").manifest)) for top in (study, clone)
    )
    assert ours["person"][ours["split"] != theirs["split"]].nunique() == 1
