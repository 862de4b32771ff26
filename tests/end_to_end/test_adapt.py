"""`kneeml adapt`, at a hospital whose readers call every knee the other way round."""

import json
import shutil

import pandas as pd
import pytest
from filelock import FileLock
from sklearn.metrics import roc_auc_score

import kneeml
from tests.end_to_end.shell import started, store, until
from tests.helpers import crop, save
from tests.stages import command

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for number in range(100):
        drawn = number % 2 * 2
        place = "labelled" if number < 60 else "later"
        save(folder / f"{place}/{2 - drawn}/{7000 + number}R.png", crop(700 + number, drawn))
    return folder


@pytest.fixture(scope="module")
def adapted(lab, site, tmp_path_factory):
    """The workspace, and what a run said that came after a killed one."""
    here = shutil.copytree(lab, tmp_path_factory.mktemp("adapt") / "lab", symlinks=True)
    for folder in ("data/drawn", "artifacts/datasets"):
        shutil.rmtree(here / folder)
    words = ["adapt", "knee-oa", site / "labelled"]
    with started(here, "kneeml", *words) as process:
        first = until(lambda: next(here.glob("store/**/fold-0.*"), None), process, pause=0.05)
    # A warm command's fork ends a moment after the process that stands for it.
    with FileLock(here / "store/adapting/knee-oa-site/lock", timeout=60):
        written = first.stat().st_mtime_ns
    said = command(here, *words)
    assert first.stat().st_mtime_ns == written
    return here, said


def test_the_new_version_is_right_on_knees_that_it_never_saw(adapted, site):
    here, said = adapted
    assert "knee-oa-site version 1 is champion" in said
    areas = []
    for name in ("knee-oa", "knee-oa-site"):
        answers = kneeml.load_model(name, here).predict(site / "later")
        areas.append(roc_auc_score(answers["source"].str.contains("/2/"), answers["probability"]))
    assert areas[0] < 0.3
    assert areas[1] > 0.8
    version = store(here).get_model_version("knee-oa-site", 1)
    assert kneeml.load_model("knee-oa", here).id in version.tags["adapted_from"]
    assert version.tags["gate.parent"].startswith("passed: its Brier score")
    run = store(here).get_run(version.run_id).data
    assert (run.params["adapt.parent"], run.params["adapt.blind_cases"]) == ("knee-oa", "60")
    assert version.tags["cv.auc"].startswith(f"{run.metrics['cv_auc']:.3f}")
    assert all(key.startswith("cv_") for key in run.metrics)
    assert not [key for key in version.tags if key.startswith("test.")]
    assert "Cross-validation, 60 knees" in command(here, "models")


def test_the_page_states_what_the_held_out_answers_show(adapted):
    folder = adapted[0] / "adaptations/knee-oa-site"
    rows = pd.read_csv(folder / "predictions.csv")
    figures = json.loads((folder / "metrics.json").read_text())
    assert figures["accuracy"] == pytest.approx((rows["after"] == rows["truth"]).mean())
    assert figures["accuracy_before"] == pytest.approx((rows["before"] == rows["truth"]).mean())
    assert (rows.groupby("person")["fold"].nunique() == 1).all()
    assert "Would more labels help?" in (folder / "report.html").read_text()


def test_an_operating_point_is_a_new_version_with_the_same_probabilities(adapted, site):
    here, later = adapted[0], site / "later"
    first = (here / "adaptations/knee-oa-site/predictions.csv").read_bytes()
    said = command(here, "adapt", "knee-oa-site", later, "--sensitivity", "0.9")
    assert "knee-oa-site version 2 is champion" in said
    assert (here / "adaptations/knee-oa-site/version-1/predictions.csv").read_bytes() == first
    old, new = (kneeml.load_model(f"models:/knee-oa-site/{n}", here).predict(later) for n in (1, 2))
    assert list(new["probability"]) == pytest.approx(list(old["probability"]))
    positives = new[new["source"].str.contains("/2/")]
    assert (positives["prediction"] == "KL-2").mean() == 0.9
    for seen in ("labelled", "later"):
        with pytest.raises(kneeml.KneemlError, match="overlap"):
            kneeml.load_model("models:/knee-oa-site/2", here).evaluate(site / seen, site / "out")


def test_too_few_labels_are_refused(adapted, site):
    said = command(adapted[0], "adapt", "knee-oa", site / "later/0", succeeds=False)
    assert "later/0" in said
