import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from kneeml.core.target import Target
from kneeml.data.exclusions import NOT_BLIND
from kneeml.prediction.packages import STARTER, settings_of, stated_id
from kneeml.reporting import methods
from kneeml.reporting.cases import Part
from kneeml.reporting.curves import draw_curves, title_of
from kneeml.reporting.search import draw_search
from kneeml.training.record import RunRecord
from kneeml.workspace.params.schema import Split
from kneeml.workspace.params.xray import Xray

GRADES = {f"KL-{grade}": [grade] for grade in range(5)}
SCORES = {"val_loss": 1.0, "val_auc": 0.8, "val_kappa": 0.7}


def part(ids, **columns):
    people = [person or f"unknown-{number}" for number, person in enumerate(ids)]
    cases = pd.DataFrame({"person": people, "person_id": ids, "refusal": "", **columns})
    return Part(cases)


def data(**parts):
    return methods.splits({}, parts, "knees", Split())


def reference(tested, left_out=None):
    return methods.reference_standard(Target("grade", GRADES), {"": tested}, left_out or {})


def record(best_epoch, start):
    history, params = [SCORES | {"train_loss": 1.0}] * 2, {"model.classes": json.dumps(GRADES)}
    tags = {"phantom": "false", "start_from": "abc123"}
    return RunRecord("m", params, tags, "", history, best_epoch, start=start, chosen_by="kappa")


@pytest.mark.parametrize(("ids", "claimed"), [("12", True), (["1", ""], False), (["", ""], False)])
def test_a_split_and_intervals_by_person_are_claimed_only_with_ids(ids, claimed):
    tested = part(list(ids))
    text = data(Testing=tested) + methods.statistics(tested, list(GRADES))
    claims = ("split by person", "people)", "a patient's cases together")
    assert [claim in text for claim in claims] == [claimed] * 3
    assert ("may be in several splits" in text, "too narrow" in text) == (not claimed,) * 2


def test_the_real_sizes_are_stated_and_not_those_that_were_asked_for():
    text = data(Training=part(["1", "1", "2"]), Testing=part(["3"]))
    assert "3 for training (75%; 2 people), 1 for testing (25%; 1 person)" in text
    assert "20%" not in text


def test_it_says_which_data_sets_share_their_ids():
    text = data(Training=part(["1", "2", "c/1"], dataset=list("abc"), own_ids=["", "", "yes"]))
    assert "The same id in a and b was taken as one patient. The ids in c were not matched" in text


def test_blinding_is_claimed_only_for_labels_that_are_marked_so():
    assert "blind to" not in reference(part(["1"]))
    assert "[Confirm" not in reference(part(["1"], extra_blind=["yes"]))
    text = reference(part(list("1234"), extra_blind=["no", "yes", "yes", ""]), {NOT_BLIND: 5})
    facts = ["2 labels were marked as given blind", "For 1 label the data did not say"]
    facts += ["1 label given with a model's answer in view", "5 labels were not"]
    assert [fact for fact in facts if fact not in text] == []


def test_every_case_is_accounted_for_with_its_reason():
    tested = part(list("1123"), refusal=["", "", "", "no knee"], extra_age=["50", "52", "70", "9"])
    text = methods.patients({"": tested}, {"duplicate": 2}, "knees")
    assert "Of the 6 files and cases that were listed, we left out 2 (duplicate: 2)." in text
    assert "refused 1 (no knee: 1). That left 3 images of knees of 2 patients." in text
    assert "60.0 ± 14.1 (50 to 70)" in text
    assert "[Give the patients' sex.]" in text


def test_a_network_that_began_from_a_model_claims_no_other_start():
    text = methods.network(Xray(), record(1, SCORES))
    assert "weights from kneeml model abc123" in text
    assert "random weights" not in text


def test_an_adapted_network_claims_neither_the_recipes_weights_nor_its_teachers():
    section = RunRecord.load(next(STARTER.rglob("run.json"))).checked_section("xray")
    text = methods.network(section, RunRecord("site", {}, {"adapted_from": "starter (abc)"}))
    assert "weights from kneeml model starter (abc)" in text
    assert section.recipe.network.weights not in text
    assert "distilled" not in text


def test_a_finished_model_is_described_by_its_own_record_and_not_its_parents(tmp_path):
    model, training = methods.finished_model("starter", STARTER).values()
    assert stated_id(STARTER) in model
    assert all(fact in training for fact in ("Osteoarthritis Initiative", "It was trained with"))
    ignored = shutil.ignore_patterns("*.onnx", "*.safetensors")
    package = shutil.copytree(STARTER, tmp_path / "model", ignore=ignored)
    adapted = RunRecord("site", {"adapt.way": "a new head"}, {"adapted_from": "starter (abc)"})
    adapted.save(tmp_path / "run.json")
    training = methods.finished_model("site", package)["Its training"]
    assert "adapted from starter (abc)" in training
    assert "It was trained with" not in training


def test_an_operating_point_is_stated():
    settings = settings_of(STARTER)
    point = replace(settings.target.calibration, cut=2, cut_threshold=0.25)
    assert "KL-2 or worse" not in methods.answers(settings)
    text = methods.answers(settings.recalibrated(point))
    assert "KL-2 or worse if the probability of that was 0.250 or more" in text


def test_a_moving_average_of_the_weights_is_stated():
    averaged = Xray(recipe=Xray().recipe.changed({"train.ema_decay": 0.99}))
    assert "moving average, with a decay of 0.99" in methods.training(averaged, record(1, {}))
    assert "moving average" not in methods.training(Xray(), record(1, {}))


def test_kept_starting_weights_are_no_epoch():
    text = methods.training(Xray(), record(0, SCORES))
    assert "No epoch gave a higher validation quadratic kappa over KL-0 to KL-4" in text
    assert "Epoch 0" not in text
    assert "Epoch 2 was kept" in methods.training(Xray(), record(2, SCORES))
    losses, aucs = draw_curves(record(0, SCORES)).axes
    assert [list(axes.lines[0].get_xdata()) for axes in (losses, aucs)] == [[1, 2], [0, 1, 2]]
    assert list(draw_curves(record(1, {})).axes[1].lines[0].get_xdata()) == [1, 2]


def test_a_run_and_a_search_of_release_2_were_chosen_by_the_auc():
    old = RunRecord(**{k: v for k, v in vars(record(1, {})).items() if k != "chosen_by"})
    trial = {"number": 0, "state": "complete", "auc": 0.6, "params": {"loss.alpha": 0.3}}
    searched = draw_search({"trials": [trial], "importances": {}}, title_of(old, "auc"), False)
    for axes, first in [(draw_curves(old).axes[1], 0.8), (searched.axes[0], 0.6)]:
        assert axes.get_ylabel() == "Mean AUC over KL-0 to KL-4"
        assert axes.lines[0].get_ydata()[0] == first
    assert draw_curves(record(1, {})).axes[1].get_ylabel() == "Quadratic kappa over KL-0 to KL-4"
