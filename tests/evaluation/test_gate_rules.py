import numpy as np
import pandas as pd
from scipy.special import expit

from kneeml.evaluation import gate_rules as checks
from kneeml.evaluation.gate_rules import judge_floor, judge_pairs
from kneeml.workspace.params.schema import Gate
from tests.evaluation.simulation import grades, pass_rate, people, predictions


def scored(count, challenger, champion, shared_noise):
    random = np.random.default_rng(0)
    truth, (first, second) = np.arange(count) % 2, random.normal(size=(2, count))
    return (
        predictions(truth, challenger * truth + first),
        predictions(truth, champion * truth + (first if shared_noise else second)),
    )


def test_the_paired_rule():
    assert judge_pairs(*scored(400, 2.1, 2, True), Gate()).passed
    assert judge_pairs(*scored(400, 1.95, 2, True), Gate()).passed
    assert not judge_pairs(*scored(400, 1.7, 2, True), Gate()).passed
    lucky = judge_pairs(*scored(30, 1.5, 1, False), Gate())
    assert lucky.detail.startswith("AUC for KL-1 against KL-0: +")
    assert not lucky.passed


def test_the_rule_stops_a_worse_model_and_lets_an_equal_one_through():
    assert pass_rate(30, -0.1, 300) < 0.02
    assert pass_rate(100, -0.02, 300) < 0.08
    assert pass_rate(540, 0.0, 40) > 0.8


def test_a_few_separable_cases_prove_nothing():
    few, rare = scored(6, 20, 20, True), scored(100, 20, 20, True)
    rare = [model.subset((model.y_true == 0) | (model.cases.index < 18)) for model in rare]
    for pair in (few, rare):
        assert not checks.judge_sample(pair[0], Gate()).passed
        assert "too few cases" in judge_pairs(*pair, Gate()).detail
    assert checks.judge_sample(scored(30, 20, 20, True)[0], Gate()).passed


def test_the_pairs_are_the_cases_that_the_champion_answered():
    challenger, champion = scored(400, 2, 2, True)
    verdict = judge_pairs(challenger, champion.subset(np.arange(400) >= 100), Gate())
    assert ": +0.0000 against the champion on 300 cases" in verdict.detail


def test_an_undefined_auc_never_passes():
    one_class = predictions(np.ones(20, int), np.linspace(0, 1, 20))
    assert not judge_floor(one_class, Gate()).passed
    assert not judge_pairs(one_class, one_class, Gate()).passed


def test_calibration_allows_for_chance_and_no_more():
    def verdict(count, sharpness):
        model, _ = scored(count, 1.5, 0, True)
        stated = expit(sharpness * 1.5 * (model.y_score - 0.75))
        return checks.judge_calibration(predictions(model.y_true, stated), Gate())

    assert verdict(40, 1).passed
    assert verdict(1000, 1).passed
    assert not verdict(1000, 4).passed


def test_the_share_of_refusals_is_rounded_up_to_one_case():
    cases = pd.DataFrame({"truth": [0, 1] * 18})
    verdicts = [checks.judge_refusals(cases, pd.Series(cases.index < n), Gate()) for n in (1, 2)]
    assert [verdict.passed for verdict in verdicts] == [True, False]
    assert Gate(max_refused=0.0).most_refused(36) == 0


def test_a_weak_subgroup_fails_only_with_enough_cases():
    def verdict(weak):
        (good, blind), at_b = scored(400, 3, 0, True), np.arange(400) < weak
        scores = expit(np.where(at_b, blind.y_score, good.y_score))
        mixed = predictions(good.y_true, scores, extra_site=np.where(at_b, "b", "a"))
        return str(checks.judge_subgroups(mixed, Gate()))

    assert verdict(0).startswith("passed")
    assert verdict(58).startswith("warning: AUC of site B")
    assert verdict(60).startswith("failed: AUC of site B")


def test_refusing_a_whole_rare_class_fails():
    cases = pd.DataFrame({"truth": [0, 1] * 99 + [2, 2]})
    assert checks.judge_refusals(cases, pd.Series(cases.index < 2), Gate()).passed
    assert not checks.judge_refusals(cases, pd.Series(cases.index < 5), Gate()).passed
    assert not checks.judge_refusals(cases, cases["truth"] == 2, Gate()).passed


def test_a_weak_subgroup_fails_though_the_split_lacks_a_class():
    model, _ = scored(400, 0, 0, True)
    each = [[p, 1 - p, 0] for p in expit(model.y_score)]
    verdict = checks.judge_subgroups(predictions(model.y_true, each, side="L"), Gate())
    assert str(verdict).startswith("failed: AUC of side L: 0.")


def test_a_mean_auc_is_called_one_and_the_floor_gives_its_figure():
    truth, each = grades(np.random.default_rng(0), 200, 0.7)
    model = predictions(truth, each, person=people(200), side="L")
    floor = judge_floor(model, Gate())
    for verdict in (floor, checks.judge_subgroups(model, Gate())):
        assert "as a mean over 5 classes" in verdict.detail
    assert "likeliest class" in checks.judge_calibration(model, Gate()).detail
    assert floor.auc == model.estimates["auc"]
