"""What `adapt` chooses and reports, for a model that grades one too high."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from kneeml.data.arrays import Arrays
from kneeml.data.readers.source import Source
from kneeml.pipeline.adaptation.local import Local
from kneeml.pipeline.adaptation.near_copies import COPIES
from kneeml.pipeline.adaptation.outcome import (
    CALIBRATION,
    label_curve,
    set_operating_point,
    try_ways,
)
from kneeml.pipeline.adaptation.summary import Summary
from kneeml.prediction.packages import STARTER
from kneeml.registry.gate_tags import GateRecord
from kneeml.registry.runs import without_patients
from kneeml.runtime.answer import Answer
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.settings import CalibratedTarget, Settings

GRADES = {f"KL-{grade}": [grade] for grade in range(5)}
SETTINGS = Settings(
    "xray",
    [CalibratedTarget("grade", GRADES, calibration=Calibration(1.0, [0] * 5, None))],
    {},
    False,
)
COUNT = 200


def local_cases(folder, noise=0.15, **columns):
    random, rows = np.random.default_rng(0), np.arange(COUNT)
    truth = rows // 5 % 5
    seen = truth + 0.7 + random.normal(0, noise, COUNT)
    probabilities = softmax(-3 * (seen[:, None] - np.arange(5)) ** 2, axis=1)
    np.save(folder / "arrays.npy", random.integers(0, 255, (COUNT, 16, 16), np.uint8))
    ids = [f"MRN{row}" for row in rows]
    cases = pd.DataFrame(
        {"row": rows, "truth": truth, "fold": rows % 5, "reason": "", "reason_code": ""}
    )
    cases = cases.assign(case=[f"{id}.png" for id in ids], person=ids, person_id=ids)
    cases = cases.assign(reason_code="", **columns)
    cautions = ["A note about MRN7.png"]
    arrays, logits = Arrays(folder / "arrays.npy"), np.log(probabilities)
    source = Source("table", cases.copy())
    return Local(STARTER, SETTINGS, cases, cases, arrays, logits, probabilities, source, cautions)


def summary_of(local, settings=SETTINGS):
    local = replace(local, settings=settings)
    outcome = replace(try_ways(local), curve=label_curve(local, lambda _: local.y_prob))
    return Summary("starter", "graded", local, outcome)


def written(summary, folder):
    tags, gate = {"model_id": "0123"}, GateRecord.from_tags({})
    version = SimpleNamespace(
        name="site",
        number="1",
        tags=tags,
        gate=gate,
        is_champion=lambda: True,
        package=lambda: STARTER,
    )
    summary.write(folder, version)
    return " ".join((folder / "report.html").read_text().split())


def test_labels_that_are_not_blind_move_no_figure_choice_or_threshold(tmp_path):
    local = local_cases(tmp_path, extra_blind=np.where(np.arange(COUNT) < 125, "yes", "no"))
    copied = np.where(local.blind, local.truth, local.y_prob.argmax(axis=1))
    honest, agreeing = (
        summary_of(replace(local, cases=local.cases.assign(truth=truth)))
        for truth in (local.truth, copied)
    )
    assert (honest.outcome.way, agreeing.outcome.way) == (CALIBRATION, CALIBRATION)
    assert honest.figures() == agreeing.figures()
    assert (honest.figures()["cases"], honest.figures()["not_blind"]) == (125, 75)
    assert honest.outcome.curve == agreeing.outcome.curve
    assert honest.outcome.confidence == agreeing.outcome.confidence
    assert honest.outcome.confidence.cases == 125


def test_confident_is_earned_anew_or_lost_by_each_version(tmp_path):
    local = local_cases(tmp_path)
    outcome = summary_of(local).outcome
    shown = replace(SETTINGS.recalibrated(outcome.calibration), confidence=outcome.confidence)
    assert shown.confidence
    assert summary_of(local, replace(SETTINGS, phantom=True)).outcome.confidence is None
    elsewhere = local_cases(tmp_path, noise=1)
    assert summary_of(elsewhere, shown).confidence_note().startswith("No answer")
    point = set_operating_point(replace(elsewhere, settings=shown), "sensitivity", 0.9)
    assert point.confidence is None


def test_each_figure_names_its_endpoint_and_no_case_gets_anothers_id(tmp_path):
    ward = {"extra_ward": [f"MRN ward {row}" for row in range(COUNT)], "extra_sex": "MRN sex"}
    local = local_cases(tmp_path, noise=0.6, **ward)
    local.cases.loc[[0, 5], "person"] = f"{COPIES}1"
    refused = local.manifest[:1].assign(reason="refused: MRN9.png is odd", reason_code="refused")
    manifest = pd.concat([local.manifest, refused], ignore_index=True)
    plain = Answer("", "", "", False, None, side="L")
    answers = [replace(plain, warnings=("MRN warning",))] * 150 + [plain] * 50
    local = replace(local, manifest=manifest, answers=answers)
    page = written(summary_of(local), tmp_path)
    rows = pd.read_csv(tmp_path / "predictions.csv")
    assert list(rows["person"] + ".png") == list(rows["case"])
    assert list(rows["near_copies"].dropna().index) == [0, 5]

    definite = rows[[f"probability_KL-{grade}" for grade in (2, 3, 4)]].sum(axis=1)
    stated = json.loads((tmp_path / "metrics.json").read_text())["auc_positive"]
    assert stated == pytest.approx(roc_auc_score(rows["truth"] >= "KL-2", definite), abs=1e-4)
    assert "AUC for KL-2 or worse went from" in page
    assert "Mean AUC over KL-0 to KL-4 went from" in page
    assert list(rows["extra_ward"]) == ward["extra_ward"]
    assert set(rows["side"]) == {"L"}
    grade = {name: rows[name].str[-1].astype(int) for name in ("truth", "before", "after")}
    before, after = ((grade[name] - grade["truth"]).mean() for name in ("before", "after"))
    assert re.search(
        rf"Signed bias over KL-0 to KL-4 went from {before:.3f} .*? to {after:.3f}", page
    )
    facts = ["with each patient&#39;s cases in one fold", "refused 1 (MRN9.png is odd: 1)"]
    facts += ["150 of the 200 knees got this warning", "Osteoarthritis Initiative", "YOLO"]
    facts += ["These are 200 knees of 200 people"]  # Those who only look alike stay two.
    facts += ["Add age and sex as columns"]
    assert [fact for fact in facts if fact not in page] == []
    plots = "".join(path.read_text() for path in tmp_path.glob("*.svg"))
    kept = re.sub(r'base64,[^"]*', "", without_patients(page))
    assert "mrn" not in (kept + plots).lower()


def test_nothing_is_claimed_by_person_where_nobody_is_named(tmp_path):
    blind = np.where(np.arange(COUNT) < 125, "yes", "no")
    local = local_cases(tmp_path, person_id="", extra_blind=blind)
    refused = local.manifest[124:127].assign(reason="refused: no knee", reason_code="refused")
    local = replace(local, manifest=pd.concat([local.manifest, refused], ignore_index=True))
    page = written(summary_of(local), tmp_path)
    # Only a refusal with a blind label counts as an error, and none is lost from the flow.
    assert "The model refused 1 more. If those count as errors" in page
    assert "203 files and cases were listed" in page
    assert "flatters the row of those not marked confident" in page
    assert "Adapting only, since not blind: 75" in page
    assert "no case named its patient" in page
    assert "cases together" not in page
    assert "people" not in page


def test_two_readers_who_read_once_leave_a_gap_in_the_checklist(tmp_path):
    readers = ("MRN Ann", "MRN Bob")
    given = [[["grade", n // 5 % 5, who, True, "first"] for who in readers] for n in range(COUNT)]
    page = written(
        summary_of(local_cases(tmp_path, readings=list(map(json.dumps, given)))), tmp_path
    )
    assert "Add the agreement within readers" in page
    assert "MRN Ann and MRN Bob" in page
    assert "MRN " not in without_patients(page)


def test_an_operating_point_states_its_threshold_and_endpoint(tmp_path):
    local = local_cases(tmp_path, noise=0.6)
    outcome = set_operating_point(local, "sensitivity", 0.9)
    summary = Summary("starter", "graded", local, outcome)
    stated = (
        f"KL-2 or worse where the probability of that is {outcome.calibration.cut_threshold:.3f}"
    )
    assert stated in summary.lines()[-1]
    assert stated in written(summary, tmp_path)


def test_a_model_of_two_classes_that_stays_as_it_is_claims_no_change(tmp_path):
    local, calibration = local_cases(tmp_path), Calibration(1.0, [0, 0], 0.5)
    target = CalibratedTarget("grade", {"KL-0": [0], "KL-2": [2]}, calibration=calibration)
    cases = local.cases.assign(truth=(local.truth > 1).astype(int))
    y_prob = np.eye(2)[cases["truth"]] * 0.9998 + 0.0001
    local = replace(local, cases=cases, y_prob=y_prob, logits=np.log(y_prob))
    page = written(summary_of(local, replace(SETTINGS, targets=[target])), tmp_path)
    assert "no way of adapting clearly beat starter, so it is unchanged. On 200 knees" in page
    assert "AUC for KL-2 against KL-0 was 1.000" in page
    assert "went from" not in page
    assert "the other folds chose" not in page
