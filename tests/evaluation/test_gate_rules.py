import numpy as np
import pandas as pd
from scipy.special import expit

from kneeml.evaluation import gate_rules as checks
from kneeml.evaluation.gate_rules import judge_floor, judge_pairs
from kneeml.evaluation.metrics import measure_auc
from kneeml.params.schema import Gate
from kneeml.tracking.lookup import validation_auc
from tests.evaluation.simulation import grades, pass_rate, people


def scored(count, challenger, champion, shared_noise):
    random = np.random.default_rng(0)
    truth, (first, second) = np.arange(count) % 2, random.normal(size=(2, count))
    scores = {
        "challenger": challenger * truth + first,
        "champion": champion * truth + (first if shared_noise else second),
    }
    return pd.DataFrame({"truth": truth, "person": np.arange(count).astype(str), **scores})


def test_the_paired_rule():
    assert judge_pairs(scored(400, 2.1, 2, True), Gate()).passed
    assert judge_pairs(scored(400, 1.95, 2, True), Gate()).passed
    assert not judge_pairs(scored(400, 1.7, 2, True), Gate()).passed
    lucky = judge_pairs(scored(30, 1.5, 1, False), Gate())
    assert lucky.detail.startswith("AUC +")
    assert not lucky.passed


def test_the_rule_stops_a_worse_model_and_lets_an_equal_one_through():
    assert pass_rate(30, -0.1, 300) < 0.02
    assert pass_rate(100, -0.02, 300) < 0.08
    assert pass_rate(540, 0.0, 40) > 0.8


def test_a_few_separable_cases_prove_nothing():
    few, rare = scored(6, 20, 20, True), scored(100, 20, 20, True)
    rare = rare[(rare["truth"] == 0) | (rare.index < 18)]
    for cases in (few, rare):
        assert not checks.judge_sample(cases, Gate()).passed
        assert "too few cases" in judge_pairs(cases, Gate()).detail
    assert checks.judge_sample(scored(30, 20, 20, True), Gate()).passed


def test_an_undefined_auc_never_passes():
    one_class = scored(20, 5, 0, True).assign(truth=1)
    assert not judge_floor(one_class, Gate()).passed
    assert not judge_pairs(one_class, Gate()).passed


def test_calibration_allows_for_chance_and_no_more():
    def verdict(count, sharpness):
        cases = scored(count, 1.5, 0, True)
        true_logits = 1.5 * (cases["challenger"] - 0.75)
        return checks.judge_calibration(
            cases.assign(challenger=expit(sharpness * true_logits)), Gate()
        )

    assert verdict(40, 1).passed
    assert verdict(1000, 1).passed
    assert not verdict(1000, 4).passed


def test_a_weak_subgroup_fails_only_with_enough_cases():
    def verdict(weak):
        cases = scored(400, 3, 0, True)
        at_b = cases.index < weak
        cases["challenger"] = expit(cases["challenger"].mask(at_b, cases["champion"]))
        return str(
            checks.judge_subgroups(cases.assign(extra_site=np.where(at_b, "b", "a")), Gate())
        )

    assert verdict(0).startswith("passed")
    assert verdict(58).startswith("warning: AUC of site B")
    assert verdict(60).startswith("failed: AUC of site B")


def test_refusing_a_whole_rare_class_fails():
    cases = pd.DataFrame({"truth": [0, 1] * 99 + [2, 2]})
    assert checks.judge_refusals(cases, pd.Series(cases.index < 2), Gate()).passed
    assert not checks.judge_refusals(cases, pd.Series(cases.index < 5), Gate()).passed
    assert not checks.judge_refusals(cases, cases["truth"] == 2, Gate()).passed


def test_a_weak_subgroup_fails_though_the_split_lacks_a_class():
    cases = scored(400, 0, 0, True)
    each = [[p, 1 - p, 0] for p in expit(cases["challenger"])]
    verdict = checks.judge_subgroups(cases.assign(challenger=each, side="L"), Gate())
    assert str(verdict).startswith("failed: AUC of side L: 0.")


def test_a_mean_auc_is_called_one_and_the_floors_figure_is_still_read():
    truth, each = grades(np.random.default_rng(0), 200, 0.7)
    cases = pd.DataFrame({"truth": truth, "person": people(200).astype(str), "side": "L"})
    cases = cases.assign(challenger=each.tolist(), champion=each.tolist())
    for judge in (judge_floor, judge_pairs, checks.judge_subgroups):
        assert "as a mean over 5 classes" in judge(cases, Gate()).detail
    assert "likeliest class" in checks.judge_calibration(cases, Gate()).detail
    stated = validation_auc({"gate.floor": str(judge_floor(cases, Gate()))})
    assert stated == str(measure_auc(truth, each, cases["person"]))
