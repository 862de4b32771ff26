import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.metrics import roc_auc_score

from kneeml.evaluation.calibration import Calibrated, calibration_error, fit_calibration
from kneeml.evaluation.intervals import Jackknife
from kneeml.evaluation.metrics import auc, roc_curve, titles
from tests.evaluation.simulation import predictions


def sample(seed, count=200):
    random = np.random.default_rng(seed)
    truth = np.arange(count) % 3 == 0
    return truth, expit(2 * truth + random.normal(-1, 1, count)).round(1), np.arange(count)


@given(st.integers(0, 1000))
def test_figures_match_scikit_learn(seed):
    truth, scores, people = sample(seed, 30)
    called = scores >= 0.4
    found = {
        name: e.value for name, e in predictions(truth, scores, called, people).estimates.items()
    }
    assert found == pytest.approx(
        {
            "auc": metrics.roc_auc_score(truth, scores),
            "accuracy": metrics.accuracy_score(truth, called),
            "f1": metrics.f1_score(truth, called),
            "sensitivity": metrics.recall_score(truth, called),
            "specificity": metrics.recall_score(~truth, ~called),
        }
    )


def test_the_jackknife_leaves_out_whole_people():
    truth, scores, people = sample(0)
    weights = Jackknife(people // 2).weights[:20]
    assert (weights[:, ::2] == weights[:, 1::2]).all()
    literal = [metrics.roc_auc_score(truth.repeat(w), scores.repeat(w)) for w in weights]
    assert auc(truth, scores, weights) == pytest.approx(literal)


def test_more_knees_of_the_same_people_do_not_narrow_an_interval():
    truth, scores, people = sample(0)
    once = predictions(truth, scores, scores > 0.5, people).estimates["accuracy"]
    truth4, scores4, people4 = (np.repeat(part, 4) for part in (truth, scores, people))
    often = predictions(truth4, scores4, scores4 > 0.5, people4).estimates["accuracy"]
    assert often.high - often.low == pytest.approx(once.high - once.low, rel=0.03)
    binomial = 2 * 1.96 * np.sqrt(once.value * (1 - once.value) / len(truth))
    assert once.high - once.low == pytest.approx(binomial, rel=0.1)


def test_differences_are_paired():
    truth, scores, people = sample(0)
    same = predictions(truth, scores, person=people).auc.minus(
        predictions(truth, scores**2, person=people).auc, 0.9
    )
    assert same.value == 0
    assert -0.005 < same.low == -same.high
    assert (
        predictions(truth, scores + 0.2 * truth, person=people)
        .auc.minus(predictions(truth, scores, person=people).auc, 0.9)
        .low
        > 0
    )


def test_calibration_undoes_a_known_distortion():
    random = np.random.default_rng(0)
    odds = random.normal(0, 2, 20_000)
    truth = (random.random(len(odds)) < expit(odds)).astype(int)
    scale, biases = fit_calibration(np.c_[np.zeros(len(odds)), 4 * odds + 2], truth)
    assert (scale, biases[1]) == pytest.approx((0.25, -0.5), abs=0.04)
    assert calibration_error(truth, expit(odds)) < 0.01 < calibration_error(truth, expit(4 * odds))


def test_calibration_of_separated_classes_stays_modest():
    scale, biases = fit_calibration(np.array([[0, -9.0]] * 8 + [[0, 9.0]] * 8), np.arange(16) // 8)
    assert expit(9 * scale + biases[1]) == pytest.approx(0.9, abs=1e-3)


def test_calibration_of_five_classes_on_a_small_sample_is_not_timid():
    random, gaps = np.random.default_rng(0), []
    for _ in range(20):
        logits = -((random.uniform(0, 4, (120, 1)) - np.arange(5)) ** 2) * 1.5
        truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
        stated = Calibrated.fit(logits, truth).scores
        gaps.append(stated.max(axis=1).mean() - softmax(logits, axis=1).max(axis=1).mean())
    assert np.mean(gaps) == pytest.approx(0, abs=0.04)


def test_calibration_error_by_hand():
    truth, said = [0] * 10 + [1, 0] * 5, [0.1] * 10 + [0.8] * 10
    assert calibration_error(truth, said) == pytest.approx((0.1 + 0.3) / 2)


@given(st.integers(0, 1000))
def test_figures_of_five_grades_match_scikit_learn(seed):
    truth = np.arange(40) % 5
    scores = np.random.default_rng(seed).dirichlet(np.ones(5), 40) * 0.7 + np.eye(5)[truth] * 0.3
    called = scores.argmax(axis=1)
    found = {
        name: e.value
        for name, e in predictions(truth, scores, called, np.arange(40)).estimates.items()
    }
    assert found == pytest.approx(
        {
            "auc": metrics.roc_auc_score(truth, scores, multi_class="ovr"),
            "accuracy": metrics.accuracy_score(truth, called),
            "f1": metrics.f1_score(truth, called, average="macro"),
            "kappa": metrics.cohen_kappa_score(truth, called, weights="quadratic"),
        }
    )


def test_a_class_that_validation_lacks_can_still_be_called():
    truth = np.repeat([0, 2, 3], 30)
    logits = 3 * np.eye(4)[truth] + np.random.default_rng(0).normal(size=(90, 4))
    fitted = Calibrated.fit(logits, truth)
    assert list(fitted.applied_to(3 * np.eye(4)).called) == [0, 1, 2, 3]
    each = [roc_auc_score(truth == grade, fitted.scores[:, grade]) for grade in (0, 2, 3)]
    assert auc(truth, fitted.scores, np.ones((1, 90))) == pytest.approx(np.mean(each))


@pytest.mark.parametrize(
    ("classes", "area", "positive"),
    [
        ("KL-0 KL-2", "AUC for KL-2 against KL-0", "KL-2"),
        ("intact tear", "AUC for tear against intact", "tear"),
        ("KL-0 KL-1 KL-2 KL-3 KL-4", "Mean AUC over KL-0 to KL-4", "KL-2 or worse"),
        ("KL-0 KL-1 KL-2 KL-3", "Mean AUC over KL-0 to KL-3", "KL-2 or worse"),
        ("KL-0-1 KL-2 KL-3-4", "Mean AUC over KL-0-1 to KL-3-4", "KL-2 or worse"),
    ],
)
def test_each_title_names_its_endpoint(classes, area, positive):
    named = titles(classes.split())
    assert (named["auc"], named["sensitivity"]) == (area, f"Sensitivity for {positive}")
    assert all(" for " in title or " over " in title for title in named.values())


def test_a_further_targets_grade_that_validation_lacks_stays_rare():
    truth = np.arange(60) % 2 * 2
    severity = truth - 1 + np.random.default_rng(0).normal(0, 0.5, 60)
    fitted = Calibrated.fit_further(severity[:, None] * np.arange(4), truth)
    assert fitted.scores.sum(axis=0)[[1, 3]] == pytest.approx(1, abs=0.01)
    assert (fitted.called == truth).mean() > 0.9
    assert fitted.applied_to(np.array([[0, 9.0, 18, 27]])).called == 3


def test_the_roc_curve_matches_scikit_learn_with_ties():
    truth, scores, _ = sample(0)
    wanted = metrics.roc_curve(truth, scores, drop_intermediate=False)
    assert np.array(roc_curve(truth, scores)) == pytest.approx(np.array(wanted))
