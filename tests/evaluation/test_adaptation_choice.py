import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kneeml.evaluation.adaptation_choice import (
    choose,
    choose_for_each_fold,
    ranked_probability_score,
    threshold_for,
)
from kneeml.evaluation.operating_points import deferrals
from tests.evaluation.simulation import predictions

PEOPLE = np.arange(200)


def test_the_ranked_probability_score_is_the_textbooks():
    each = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    truth = np.arange(20) % 5
    literal = [
        sum((sum(row[: k + 1]) - (label <= k)) ** 2 for k in range(4)) / 4
        for label, row in zip(truth, each, strict=True)
    ]
    assert ranked_probability_score(truth, each) == pytest.approx(literal)


def test_doing_nothing_must_be_clearly_beaten():
    random = np.random.default_rng(0)
    before, noise = random.random(200), random.normal(0, 0.2, 200)
    noise -= noise.mean()
    assert choose({"nothing": before, "head": before + noise - 0.005}, PEOPLE) == "nothing"
    assert choose({"nothing": before, "head": before + noise - 0.05}, PEOPLE) == "head"


def test_the_reported_error_is_not_flattered_by_the_choice():
    flattered, reported = [], []
    for seed in range(200):
        errors = dict(zip("abcdef", np.random.default_rng(seed).normal(size=(6, 200)), strict=True))
        flattered.append(errors[choose(errors, PEOPLE)].mean())
        ways = choose_for_each_fold(errors, PEOPLE, PEOPLE % 5)
        reported.append(np.mean([errors[way][case] for case, way in enumerate(ways)]))
    assert np.mean(flattered) < -0.05
    assert np.mean(reported) == pytest.approx(0, abs=0.02)


@given(st.integers(0, 1000), st.sampled_from([0.5, 0.8, 0.9, 1.0]))
def test_a_threshold_reaches_its_goal_and_gives_up_no_more_than_it_must(seed, goal):
    random = np.random.default_rng(seed)
    is_positive, scores = np.arange(60) < 23, random.uniform(0.1, 0.9, 60).round(2)
    threshold = threshold_for(is_positive, scores, "sensitivity", goal)
    assert (scores[is_positive] >= threshold).mean() >= goal
    assert (scores[is_positive] > scores[scores >= threshold].min()).mean() < goal
    threshold = threshold_for(is_positive, scores, "specificity", goal)
    assert (scores[~is_positive] < threshold).mean() >= goal
    assert (scores[~is_positive] < scores[scores < threshold].max()).mean() < goal


def test_the_least_confident_are_deferred_first():
    confidence = np.linspace(0, 1, 200)
    model = predictions((PEOPLE >= 50).astype(int), confidence, np.ones(200))
    rows = deferrals(model, PEOPLE >= 150)
    assert [(row.kept, row.is_model_rule) for row in rows[-2:]] == [(100, False), (50, True)]
    assert [row.accuracy.value for row in rows] == pytest.approx([0.75, 150 / 180, 1, 1, 1])
