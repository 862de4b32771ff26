from dataclasses import replace

import numpy as np
import pytest

from kneeml.runtime.calibration import CLOSE, Calibration

LIKELIEST = Calibration(1.0, [0.0] * 5, None)
MEDIAN = replace(LIKELIEST, median=True)
EACH = np.random.default_rng(0).dirichlet(np.ones(5), 500)


def test_the_median_is_the_grade_with_the_least_expected_distance():
    distances = np.abs(np.arange(5)[:, None] - np.arange(5))
    assert (MEDIAN.decide(EACH) == (EACH @ distances).argmin(axis=1)).all()
    torn = np.array([0.4, 0.25, 0.3, 0.05, 0.0])
    assert (LIKELIEST.decide(torn), MEDIAN.decide(torn)) == (0, 1)


@pytest.mark.parametrize(("rule", "grade"), [(LIKELIEST, 2), (MEDIAN, 3)])
def test_an_operating_point_chooses_the_side_and_the_rule_chooses_within_it(rule, grade):
    rule = replace(rule, cut=2, cut_threshold=0.2)
    assert ((rule.decide(EACH) >= 2) == (EACH[:, 2:].sum(axis=1) >= 0.2)).all()
    assert rule.decide(np.array([0.6, 0.15, 0.1, 0.08, 0.07])) == grade


@pytest.mark.parametrize("rule", [LIKELIEST, MEDIAN])
def test_a_call_that_is_not_close_survives_small_errors(rule):
    logits = 2 * np.log(EACH)
    moved = logits + np.random.default_rng(1).uniform(-CLOSE / 2, CLOSE / 2, logits.shape)
    changed = rule.decide(rule.probabilities(logits)) != rule.decide(rule.probabilities(moved))
    assert changed.any()
    assert rule.is_close(logits)[changed].all()
    assert rule.is_close(logits).mean() < 0.5
