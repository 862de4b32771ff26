"""Training from another model's weights never ends worse than it began."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn.functional import cross_entropy

from kneeml.data.arrays import Arrays
from kneeml.evaluation.calibration import Calibrated
from kneeml.evaluation.criterion import choose_criterion
from kneeml.models.sspe.further import FurtherHeads
from kneeml.models.sspe.objective import create_objective
from kneeml.prediction.packages import STARTER
from kneeml.training.batches import Cases
from kneeml.training.data import TrainingData
from kneeml.training.fit import fit
from kneeml.training.record import RunRecord
from kneeml.training.scores import best_epoch, validation_scores
from kneeml.training.weights import WEIGHTS_FILE, Trained, load_pretrained, save_weights
from kneeml.workspace.params.base import Train
from kneeml.workspace.params.schema import Model
from kneeml.workspace.params.xray import Xray
from tests.evaluation.simulation import predictions
from tests.models.sspe.test_band_and_stem import severity_model
from tests.training.test_fit import SECTION

LABELS = np.arange(60) % 3


def reader_of_pixels(weight):
    """A linear network. A case's class is its brightest pixel, so `torch.eye(3)` is a good one."""
    objective = create_objective(SECTION, [[0], [1], [2]])
    objective.network = nn.Linear(3, 3, bias=False)
    objective.network.weight.data.copy_(weight)
    objective.loss = lambda inputs, labels, *_: cross_entropy(objective(inputs)[0], labels)
    objective.begins_trained = True
    return objective


@pytest.fixture
def run(tmp_path):
    pixels = np.eye(3)[LABELS] + np.random.default_rng(0).normal(0, 0.4, (60, 3))
    np.save(tmp_path / "arrays.npy", pixels.astype(np.float32))
    arrays, params = Arrays(tmp_path / "arrays.npy"), Train(epochs=3, learning_rate=0.5)

    def run(weight, taught, guides=(), **more):
        train, val = (
            Cases(arrays, np.arange(60), labels, guides=guides) for labels in (taught, LABELS)
        )
        return fit(lambda: reader_of_pixels(weight), train, val, params, median=True, **more)

    return run


def test_a_start_that_no_epoch_beats_is_kept_also_after_a_resume(run, tmp_path):
    def die(*_):
        raise InterruptedError

    wrong, checkpoint = (LABELS + 1) % 3, tmp_path / "last.ckpt"
    unbroken = run(torch.eye(3), wrong)
    with pytest.raises(InterruptedError):
        run(torch.eye(3), wrong, on_epoch=die, checkpoint=checkpoint)
    resumed = run(torch.eye(3), wrong, checkpoint=checkpoint)
    assert (resumed.start, resumed.history) == (unbroken.start, unbroken.history)
    for fitted in (unbroken, resumed):
        assert (fitted.best_epoch, len(fitted.history)) == (0, 3)
        assert torch.equal(fitted.objective.network.weight, torch.eye(3))
    record = RunRecord("knee", {}, {}, history=resumed.history, start=resumed.start)
    record.save(tmp_path / "run.json")
    assert RunRecord.load(tmp_path / "run.json").best_scores()["val_auc"] > 0.9


def test_an_epoch_that_beats_the_start_is_kept(run):
    fitted = run(-torch.eye(3), LABELS)
    assert fitted.start["val_kappa"] < 0.5 < fitted.history[fitted.best_epoch - 1]["val_kappa"]
    assert fitted.objective.network.weight.trace() > 0


@pytest.mark.parametrize(
    ("epochs", "kept"),
    [
        ([(0.8, 0.7)], 0),
        ([(0.9, 0.69)], 0),
        ([(0.81, 0.7), (0.9, 0.69)], 1),
        ([(0.79, 0.9), (0.82, 0.7)], 1),
        ([(0.81, 0.9), (0.82, 0.9)], 2),
    ],
)
def test_an_epoch_needs_a_higher_kappa_and_the_auc_breaks_ties(epochs, kept):
    start, *history = (
        {"val_auc": auc, "val_kappa": kappa, "val_loss": 1} for auc, kappa in [(0.8, 0.7), *epochs]
    )
    assert best_epoch(history, start, "kappa") == kept


@pytest.mark.parametrize("median", [False, True])
def test_kappa_is_the_one_that_the_package_gets(median):
    truth = np.array([0, 1, 4])[LABELS]
    logits = np.eye(5)[truth] + np.random.default_rng(0).normal(size=(60, 5))
    served = Calibrated.fit(logits, truth, median)
    reported = predictions(truth, served.scores, served.called).estimates["kappa"].value
    criterion = choose_criterion(5, truth, np.zeros(60))
    scores = validation_scores(
        [torch.tensor(logits)], torch.tensor(truth)[:, None], criterion, median
    )
    assert scores["val_kappa"] == pytest.approx(reported)


def test_the_worst_site_chooses_the_epoch(run):
    fitted = run(-torch.eye(3), LABELS, guides=(np.arange(60) // 30,))
    worst = [scores["val_worst_site_kappa"] for scores in fitted.history]
    assert (fitted.chosen_by, worst[fitted.best_epoch - 1]) == ("worst_site_kappa", max(worst))


def test_a_sites_auc_is_the_mean_over_the_labels_that_it_has():
    random, sites = np.random.default_rng(0), np.arange(80) // 40
    labels = np.c_[np.arange(80) % 2, np.where(sites, -1, np.arange(80) // 2 % 2)]
    each = [np.eye(2)[column] + random.normal(size=(80, 2)) for column in labels.T]

    def area(label, site):
        return roc_auc_score(labels[sites == site, label], np.diff(each[label])[sites == site, 0])

    criterion = choose_criterion(2, labels[:, 0], sites)
    scores = validation_scores([*map(torch.tensor, each)], torch.tensor(labels), criterion, False)
    worst = min((area(0, 0) + area(1, 0)) / 2, area(0, 1))
    assert scores["val_worst_site_auc"] == pytest.approx(worst)


@pytest.mark.parametrize(("classes", "is_whole"), [(5, True), (2, False)])
def test_only_a_start_with_its_classifier_is_a_trained_model(classes, is_whole):
    start, groups = Trained.require(STARTER), [[n] for n in range(classes)]
    objective = create_objective(start.section(), groups, pretrained=False)
    load_pretrained(objective, start, groups)
    assert objective.begins_trained == is_whole


GRADES = [[grade] for grade in range(5)]


def trained_start(folder, **network):
    """Every weight is random, as if it had been learnt."""
    objective = severity_model(GRADES, **network)
    for weights in objective.parameters():
        nn.init.normal_(weights, std=0.1)
    save_weights(objective, folder / WEIGHTS_FILE)
    return objective, Trained(folder, folder)


def test_a_severity_score_holds_for_other_classes_and_sites_begin_anew(tmp_path):
    old, start = trained_start(tmp_path)
    for groups in (GRADES, [[0, 1], [2, 3, 4]], [[0], [2]]):
        load_pretrained(new := severity_model(groups), start, groups)
        assert new.begins_trained == (groups == GRADES)
        assert not new.site_thresholds.any()
        assert torch.equal(new.network.head.severity.weight, old.network.head.severity.weight)
        features = torch.randn(50, old.network.head.severity.in_features)
        before, after = old.network.head(features), new.network.head(features)
        low, high = max(groups[0]), min(groups[1])
        gap = (before[:, high] - before[:, low]) / (high - low)
        assert torch.allclose(after[:, 1] - after[:, 0], gap, atol=1e-3)


def test_a_start_without_further_heads_keeps_its_score(tmp_path):
    old, start = trained_start(tmp_path)
    for groups in (GRADES, [[0], [2]]):
        new = severity_model(groups)
        new.network.also = FurtherHeads(["jsn_medial"], 2 * new.network.vit.embed_dim)
        load_pretrained(new, start, groups)
        assert torch.equal(new.network.head.severity.weight, old.network.head.severity.weight)
        assert not new.begins_trained  # Or it could be kept as it is, with blank heads.


def test_a_cnn_gives_a_vit_its_stem_and_so_its_first_answers(tmp_path):
    old, start = trained_start(tmp_path, kind="cnn", backbone="test_resnet")
    load_pretrained(new := severity_model(GRADES), start, GRADES)
    images = torch.rand(2, 128, 128)
    assert torch.allclose(old.eval()(images)[0], new.eval()(images)[0], atol=1e-5)
    assert not new.begins_trained


def test_kappa_is_a_mean_over_the_targets_that_have_two_classes():
    truth = torch.arange(60) % 3
    labels = torch.stack([truth, truth.flip(0), torch.full_like(truth, -1)], dim=1)
    right, blank = 9 * torch.eye(4)[truth], torch.zeros(60, 4)
    criterion = choose_criterion(3, truth.numpy(), np.zeros(60))
    scores = validation_scores([right[:, :3], blank, blank], labels, criterion, median=True)
    assert scores["val_kappa"] == pytest.approx((1 + 0) / 2)


def test_training_from_a_start_keeps_its_batch_norms_statistics(tmp_path):
    old, start = trained_start(tmp_path)
    np.save(tmp_path / "arrays.npy", np.random.default_rng(0).integers(0, 255, (5, 128, 128), "u1"))
    rows = pd.DataFrame({"row": range(5), "truth": range(5), "dataset": "ours", "person": "a"})
    classes = {str(grade): [grade] for grade in range(5)}
    model = Model(task="xray", label="grade", classes=classes, datasets=["ours"])
    section = Xray(preprocess={"size": 128}, recipe=old.recipe.changed({"train.epochs": 2}))
    data = TrainingData(model, section, Arrays(tmp_path / "arrays.npy"), rows, rows, start=start)
    data.fit(section.recipe, checkpoint=tmp_path / "last.ckpt")
    state = torch.load(tmp_path / "last.ckpt")["state_dict"]
    kept = {
        key for key, value in old.state_dict().items() if value.equal(state[f"objective.{key}"])
    }
    assert {key for key in old.state_dict() if "running_" in key} <= kept
    assert "network.head.severity.weight" not in kept
