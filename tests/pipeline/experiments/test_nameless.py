"""Five grades of knees that name no person, for a model that starts from the starter."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from kneeml.data.cohort import load_cohort
from kneeml.data.phantoms.crops import write_phantoms
from kneeml.data.trained_on import TrainedOn
from kneeml.pipeline.datasets import add
from kneeml.pipeline.experiments.runs import plan_runs
from kneeml.pipeline.params_file import write_preset
from kneeml.pipeline.training_data import load_training_data
from kneeml.runtime.bundle import BUNDLE
from kneeml.training.weights import Trained
from kneeml.workspace import Workspace
from tests.helpers import save, set_params
from tests.stages import command, prepare_data

NAMELESS = "cases name no person"
GRADES = {f"KL-{grade}": [grade] for grade in range(5)}
TABLE = "{task: xray, title: Ours, rows: {base: {}, plain: {network.shuffle: false}}}"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    top = tmp_path_factory.mktemp("nameless")
    write_phantoms(top / "drawn", seed=0, count=80)
    for number, path in enumerate(sorted(top.glob("drawn/**/*.png"))):
        (folder := top / "knees" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.move(path, folder / f"knee {number}.png")
    save(top / "knees/PHANTOMS.txt", "")
    write_preset(workspace := Workspace(top / "lab"), "demo")
    add(workspace, top / "knees")
    model = {"task": "xray", "label": "grade", "datasets": ["knees"], "classes": GRADES}
    models = {"started": model | {"start_from": "starter"}, "fresh": model}
    set_params({"models": models, "xray.recipe.train.epochs": 1}, workspace.params_file)
    prepare_data(workspace, "knees")
    return workspace.root


def test_a_table_says_where_it_begins_what_it_measures_and_that_it_knows_no_people(root):
    printed = command(
        root, "ablate", save(root / "own.yaml", TABLE), "--model", "started", "--quick"
    )
    folder = root / "ablations/own-quick"
    caption = pd.read_csv(folder / "table.csv")["caption"][0]
    for text in (printed, caption, (folder / "table.tex").read_text()):
        assert NAMELESS in text
        assert "people" not in text
        assert "own backbone, and not from starter" in text
        assert "Mean AUC over KL-0 to KL-4" in text
    assert "Mean AUC over KL-0 to KL-4" in (folder / "curves.svg").read_text()
    for row in json.loads((folder / "rows.json").read_text()).values():
        assert (row["split"], row["recipe"]["network"]["backbone"]) == ("case", "test_vit")
    assert "names a person" in command(root, "ablate", "split", "--quick", succeeds=False)


def test_cross_validation_claims_no_people(root):
    printed = command(root, "crossval", "fresh", "--folds", "2")
    assert NAMELESS in printed
    assert "intervals by case" in printed
    assert "Mean AUC over KL-0 to KL-4" in printed
    assert pd.read_csv(root / "crossval/fresh/predictions.csv")["person"].isna().all()
    assert set(pd.read_csv(root / "crossval/fresh/folds.csv")["split"]) == {"case"}


def test_folds_score_no_label_that_was_not_blind_and_nobody_whom_the_start_knows(root, tmp_path):
    workspace = Workspace(root)
    data = load_training_data(workspace, workspace.params(), "fresh")
    cohort = load_cohort(workspace, data.model)
    cohort["extra_blind"] = ["yes" if row % 4 else "no" for row in cohort.index]
    (tmp_path / BUNDLE).mkdir(parents=True)
    TrainedOn(images=set(cohort["digest"][1::4])).save(tmp_path / BUNDLE)
    runs = plan_runs(replace(data, start=Trained(tmp_path, tmp_path)), cohort, 2, tmp_path)
    judged = pd.concat([part for run in runs for part in (run.scored, run.data.val)])
    assert set(judged.index % 4) == {2, 3}
    assert set(runs[0].data.train.index % 4) == {0, 1, 2, 3}
