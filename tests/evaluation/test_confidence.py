"""The threshold for `confident`, on simulated calls whose true accuracy is known."""

import numpy as np
import pytest

from kneeml.evaluation.confidence import THRESHOLDS, lowest_threshold
from kneeml.evaluation.intervals import Jackknife


def calls(random, people, accuracy, knees=1):
    """A person's knees are all right or all wrong."""
    stated = random.uniform(0.45, 1, people)
    is_right = random.random(people) < accuracy(stated)
    return [
        np.repeat(column, knees) for column in (stated, is_right, np.arange(people).astype(str))
    ]


@pytest.mark.parametrize(("people", "knees"), [(60, 1), (200, 1), (100, 2)])
def test_calls_just_short_of_85_percent_earn_it_under_one_time_in_twenty(people, knees):
    random = np.random.default_rng(0)
    samples = [calls(random, people, lambda _: 0.849, knees) for _ in range(300)]
    assert np.mean([lowest_threshold(*sample) is not None for sample in samples]) <= 0.05


def test_the_threshold_goes_as_low_as_true_probabilities_allow_and_no_lower():
    # The calls from t up are right (1 + t) / 2 of the time, which is 85% at 0.7.
    random = np.random.default_rng(0)
    chosen = [lowest_threshold(*calls(random, 600, lambda stated: stated)) for _ in range(40)]
    assert min(filter(None, chosen)) >= 0.7
    assert np.median([t or 1 for t in chosen]) <= 0.85


def test_a_threshold_that_one_test_alone_would_pass_is_not_taken_from_among_many():
    stated = np.linspace(0.5, 1, 400)
    is_right = (stated >= 0.95) & (np.arange(400) != 399)
    people = np.arange(400).astype(str)
    assert Jackknife(people).share(is_right, stated >= 0.95).estimate().low >= 0.85
    assert lowest_threshold(stated, is_right, people) is None


def test_copies_of_a_few_people_are_no_evidence():
    stated, is_right = np.full(60, 0.97), np.ones(60, bool)
    assert lowest_threshold(stated, is_right, np.arange(60).astype(str)) == THRESHOLDS[0]
    assert lowest_threshold(stated, is_right, (np.arange(60) % 6).astype(str)) is None
