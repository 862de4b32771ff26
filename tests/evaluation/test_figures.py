from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from kneeml.evaluation.figures import Figures, break_down, closeness
from kneeml.evaluation.predictions import Predictions
from kneeml.prediction.packages import STARTER, settings_of

GRADES = [f"KL-{grade}" for grade in range(5)]


def predictions(truth, called, people):
    cases = pd.DataFrame({"truth": truth, "person": people})
    return Predictions(cases, GRADES, np.eye(5)[called], np.array(called))


def test_linear_kappa_and_bias_equal_their_literal_versions():
    random = np.random.default_rng(0)
    truth = random.integers(0, 5, 80)
    called = (truth + random.integers(-1, 6, 80)).clip(0, 4)
    estimates = closeness(predictions(truth, called, np.arange(80) // 2))
    kappa = cohen_kappa_score(truth, called, weights="linear")
    assert estimates["linear_kappa"].value == pytest.approx(kappa)
    assert estimates["within_one"].value == pytest.approx((abs(called - truth) <= 1).mean())
    by_person, bias = (called - truth).reshape(-1, 2).mean(axis=1), estimates["bias"]
    reach = 2.0227 * by_person.std(ddof=1) / 40**0.5  # Student's t, with 39 degrees of freedom.
    expected = by_person.mean() + np.array([0, -reach, reach])
    assert [bias.value, bias.low, bias.high] == pytest.approx(expected, abs=1e-4)
    assert bias.high > 1


def test_a_subgroup_of_one_grade_has_a_bias_and_no_kappa():
    ((count, estimates),) = break_down({"a": predictions([0] * 10, [1] * 10, range(10))}).values()
    assert (count, estimates["bias"].value) == (10, 1)
    assert not {"kappa", "linear_kappa"} & set(estimates)


@pytest.mark.filterwarnings("error")
def test_one_persons_knees_have_figures_with_no_warning_and_no_plural():
    figures = Figures(settings_of(STARTER).target, predictions([0, 3], [1, 3], ["a", "a"]), "")
    assert np.isfinite([astuple(estimate) for estimate in figures.estimates.values()]).all()
    assert figures.in_counts("knees") == (
        "Of 1 knee labelled KL-2 or worse it found 1, and of the 1 other it rightly cleared 1."
    )
