"""One MRI model of three labels, from hard phantoms to its gate, report and explanations."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from kneeml.data.cohort import load_cohort, part
from kneeml.data.phantoms.hard_exams import draw_hard_exam, write_phantoms
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.pipeline.datasets import add
from kneeml.pipeline.params_file import write_preset, write_values
from kneeml.prediction.packages import load_predictor
from kneeml.registry.packaging.gate import run_gate
from kneeml.runtime.case import Case
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import Gate
from tests.scanner import PLANES, as_npy
from tests.stages import MODEL_STAGES, command, prepare_data, run_stages

pytestmark = pytest.mark.slow
NAME = "knee-mri"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    write_phantoms(drawn := tmp_path_factory.mktemp("hard"), seed=0, count=80)
    table = pd.read_csv(drawn / "exams.csv", dtype=str)
    table.loc[::7, "meniscus"] = ""
    table.to_csv(drawn / "exams.csv", index=False)
    (drawn / PHANTOM_MARK).touch()
    workspace = Workspace(tmp_path_factory.mktemp("findings"))
    write_preset(workspace, "demo")
    write_values(workspace, {"mri.search.trials": 0, "mri.recipe.train.epochs": 2})
    add(workspace, drawn, "hard", label="all")
    prepare_data(workspace, "hard")
    run_stages(workspace, NAME, *MODEL_STAGES)
    return workspace


def test_each_label_has_its_own_threshold_and_figures(trained):
    files, val = (
        trained.model(NAME),
        part(load_cohort(trained, trained.params().models[NAME]), "val"),
    )
    rows, figures = (
        pd.read_csv(files.report / "predictions.csv"),
        json.loads(files.metrics.read_text()),
    )
    assert rows["meniscus_truth"].isna().any()
    for label, positive in {"meniscus": "tear", "abnormal": "abnormal"}.items():
        given, own = val[f"label_{label}"], rows.dropna(subset=f"{label}_truth")
        chance, threshold = own[f"{label}_probability"], own[f"{label}_threshold"].iloc[0]
        assert threshold == pytest.approx((given[given != ""] == "1").mean())
        assert ((own[f"{label}_prediction"] == positive) == (chance >= threshold)).all()
        area = roc_auc_score(own[f"{label}_truth"] == positive, chance)
        assert figures[f"{label}_auc"] == pytest.approx(area)
        assert f"Figures, for {label}" in (files.report / "report.html").read_text()
        assert f"{label}: ROC for {positive}" in (files.report / f"{label}_roc.svg").read_text()


def test_a_further_label_passes_or_fails_the_gate_by_itself(trained):
    package, model = trained.model(NAME).package, trained.params().models[NAME]
    val = part(load_cohort(trained, model), "val")
    predictor = load_predictor(package)
    files = (
        {view: Path(row[f"file_{view}"]).read_bytes() for view in PLANES}
        for _, row in val.iterrows()
    )
    also = [predictor.predict(Case(its))[0].also for its in files]
    # Labels that the model's own ranking gets all right, and all wrong.
    high = {
        label: pd.Series([a[label].probability for a in also]).rank() > len(val) / 2
        for label in model.also
    }
    val["label_meniscus"] = np.where(high["meniscus"], "1", "0")
    val["label_abnormal"] = np.where(high["abnormal"], "0", "1")
    verdicts = run_gate(
        package, package, val, Gate(min_cases=6, max_calibration_error=1.0, margin=0.5)
    )
    assert verdicts["meniscus"].passed
    assert "+0.0000 against the champion" in verdicts["meniscus"].detail
    assert not verdicts["abnormal"].passed
    assert "AUC 0.000" in verdicts["abnormal"].detail


def test_noise_and_a_brain_are_flagged_and_knees_are_not(trained):
    predictor = load_predictor(trained.model(NAME).package)

    def is_flagged(files):
        (answer,) = predictor.predict(Case(files))
        return "unlike the training data" in " ".join(answer.warnings) and not answer.confident

    noise = np.random.default_rng(0).integers(255, size=(3, 24, 128, 128))
    assert is_flagged(dict(zip(PLANES, map(as_npy, noise), strict=True)))
    brain = Path(nibabel.__file__).with_name("tests") / "data/anatomical.nii"
    assert is_flagged(dict.fromkeys(PLANES, brain.read_bytes()))
    assert sum(is_flagged(draw_hard_exam(1, number).views) for number in range(10)) <= 1


def test_an_ensemble_of_several_labels_is_refused_before_any_training(trained):
    said = command(trained.root, "crossval", NAME, "--register", "folds", succeeds=False)
    assert "answers for one label" in said


def test_a_healed_phantom_differs_only_where_its_tear_shows():
    exam = next(e for n in range(50) if len((e := draw_hard_exam(0, number := n)).shows_tear) == 2)
    healed = draw_hard_exam(0, number, healed=True)
    assert {view for view in PLANES if exam.views[view] != healed.views[view]} == exam.shows_tear
