import numpy as np
import pytest
from scipy.stats import ks_2samp

from kneeml.evaluation.drift import drift_warnings, drifted
from kneeml.evaluation.operating_points import refit_threshold
from tests.evaluation.simulation import predictions


def best_cut(truth, scores):
    """The literal search, among the points halfway between neighbouring scores."""
    cuts = np.convolve(np.sort(scores), [0.5, 0.5], "valid")[::-1]
    return max(
        cuts, key=lambda c: (scores[truth == 1] >= c).mean() - (scores[truth == 0] >= c).mean()
    )


def test_the_refitted_threshold_is_judged_on_other_cases():
    truth, fold = np.arange(61) % 2, np.arange(61) % 5
    scores = truth + np.random.default_rng(0).normal(size=61)
    refit = refit_threshold(predictions(truth, scores), fold)
    called = [
        scores[i] >= best_cut(truth[fold != fold[i]], scores[fold != fold[i]]) for i in range(61)
    ]
    assert refit.threshold == pytest.approx(best_cut(truth, scores))
    assert refit.estimates["accuracy"].value == pytest.approx(np.mean(called == truth))


def test_drift_needs_a_change_that_is_both_sure_and_large():
    random = np.random.default_rng(0)

    def alarms(shift, count):
        draws = (random.normal(size=(2, count)) for _ in range(100))
        return sum(bool(drift_warnings({"x": old}, {"x": new + shift})) for old, new in draws)

    assert alarms(0, 30) <= 1
    assert alarms(0.2, 3000) == 0
    assert alarms(1, 100) >= 95


@pytest.mark.parametrize("count", [20, 40, 100])
def test_drift_is_scipys_test(count):
    random = np.random.default_rng(count)
    reference = random.normal(size=500).round(1)
    for shift in np.linspace(0, 1.5, 40):
        new = random.normal(shift, size=count).round(1)
        test, found = (
            ks_2samp(reference, new, method="asymp"),
            drifted({"x": reference}, {"x": new}),
        )
        if not 0.0007 < test.pvalue < 0.0014:
            is_drift = test.pvalue < 0.001 and test.statistic > 0.2
            assert found == ({"x": pytest.approx(test.statistic)} if is_drift else {})
