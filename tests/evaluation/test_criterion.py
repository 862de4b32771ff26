import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from kneeml.evaluation.criterion import choose_criterion, criterion_title
from kneeml.evaluation.gate_rules import judge_floor, judge_pairs
from kneeml.workspace.params.schema import Gate
from tests.evaluation.simulation import grades, kappa_pass_rate, people, predictions


@pytest.mark.parametrize(
    ("classes", "second", "name"),
    [
        (2, [], "auc"),
        (3, [], "kappa"),
        (2, [0] * 20 + [1] * 10, "worst_site_auc"),
        (5, [0] * 20 + [1] * 10, "worst_site_kappa"),
        (5, [0] * 19 + [1] * 10, "kappa"),
        (5, [0] * 90 + [1] * 9, "kappa"),
    ],
)
def test_grades_go_by_kappa_and_a_site_counts_with_enough_cases(classes, second, name):
    truth, sites = np.array([0, 1] * 20 + second), [0] * 40 + [1] * len(second)
    criterion = choose_criterion(classes, truth, sites)
    assert criterion.name == name
    assert criterion.groups.any(axis=0).all()


def test_the_figure_is_the_worst_sites_and_a_small_site_has_no_say():
    random, sites = np.random.default_rng(0), np.repeat([0, 1, 2], [200, 100, 20])
    parts = [grades(random, count, blur) for count, blur in [(200, 0.4), (100, 1.0), (20, 9.0)]]
    truth, each = (np.concatenate(part) for part in zip(*parts, strict=True))
    model, there = predictions(truth, each, person=people(320)), sites == 1
    kappa = choose_criterion(5, truth, sites).statistic(model).estimate()
    literal = cohen_kappa_score(truth[there], model.y_pred[there], weights="quadratic")
    assert kappa.value == pytest.approx(literal)
    assert kappa.low == pytest.approx(model.subset(there).estimates["kappa"].low, abs=0.002)
    binary = model.binary
    auc = choose_criterion(2, binary.y_true, sites).statistic(binary).value
    assert auc == pytest.approx(roc_auc_score(binary.y_true[there], binary.y_score[there]))


def test_titles_name_the_figure_and_the_site():
    assert criterion_title("worst_site_kappa", "abc") == (
        "quadratic kappa over a to c at the worst site"
    )
    assert criterion_title("auc", "abc") == "mean AUC over a to c"
    assert criterion_title("auc", "ab", True) == "mean AUC over the findings"


def test_the_gate_refuses_the_same_ranking_with_worse_grades():
    truth, each = grades(np.random.default_rng(0), 400, 0.6)
    champion = predictions(truth, each)
    verdict = judge_pairs(
        predictions(truth, each, (champion.y_pred + 1).clip(0, 4)), champion, Gate()
    )
    assert not verdict.passed
    assert verdict.detail.startswith("quadratic kappa over KL-0 to KL-4: -0.")
    assert "needs over -0.04" in verdict.detail
    title, figure = judge_floor(champion, Gate()).chosen_by
    assert (title[:15], figure) == ("quadratic kappa", str(champion.estimates["kappa"]))


def test_the_gate_refuses_a_gain_overall_that_costs_the_worst_site():
    truth, sites = np.arange(1100) % 5, np.repeat(["Oslo", "Bergen"], [1000, 100])

    def model(misses_in_oslo, misses_in_bergen):
        is_missed = np.r_[np.arange(1000) < misses_in_oslo, np.arange(100) < misses_in_bergen]
        return predictions(truth, np.eye(5)[(truth + 2 * is_missed) % 5], extra_site=sites)

    even, uneven = model(150, 15), model(0, 50)
    assert uneven.estimates["kappa"].value > even.estimates["kappa"].value
    assert judge_pairs(even, uneven, Gate()).passed
    verdict = judge_pairs(uneven, even, Gate())
    assert not verdict.passed
    assert "at the worst site" in verdict.detail
    assert "BERGEN" not in verdict.detail.upper()


@pytest.mark.parametrize("sites", [1, 2])
def test_a_loss_of_the_margin_in_kappa_seldom_passes_and_an_equal_model_mostly_does(sites):
    assert kappa_pass_rate(300, -0.04, 40, sites) <= 0.15
    assert kappa_pass_rate(600, 0, 15, sites) >= 0.6
