"""How often each interval holds the truth, by simulation."""

from collections import defaultdict
from functools import partial

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import binom, binomtest, t
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss

from kneeml.evaluation import probabilities
from kneeml.evaluation.calibration import calibration_error
from kneeml.evaluation.intervals import Estimate, Jackknife, Statistic, critical_t
from kneeml.evaluation.metrics import auc_statistic, figures
from tests.evaluation.simulation import alike, calibrated, grades, people, two_classes

MANY = 100_000


class Population(Jackknife):
    def __init__(self):
        self.person, self.weights = np.arange(MANY), np.ones((1, MANY), int)


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def outside_92_to_98(hits):
    return {key: np.mean(h) for key, h in hits.items() if not 0.92 <= np.mean(h) <= 0.98}


def two_models(random, count, separation):
    truth, noise = two_classes(random, count), alike(random, count, 0.4)
    other = calibrated(truth, 0.85 * separation, 0.8 * noise + 0.6 * alike(random, count, 0.4))
    return truth, calibrated(truth, separation, noise), other


def of_two_classes(random, count, knife, separation):
    truth, said, _ = two_models(random, count, separation)
    return figures(truth, said, said >= 0.42, knife)


def of_grades(random, count, knife, blur):
    truth, each = grades(random, count, blur)
    return figures(truth, each, each.argmax(axis=1), knife)


@pytest.mark.parametrize("count", [20, 50, 200])
@pytest.mark.parametrize(
    ("measure", "levels"), [(of_two_classes, (1.0, 1.5, 2.0)), (of_grades, (0.5, 0.7, 0.9))]
)
def test_every_figure_is_covered(measure, levels, count):
    random, knife, hits = np.random.default_rng(0), Jackknife(people(count)), defaultdict(list)
    for level in levels:
        true = measure(random, MANY, Population(), level)
        for _ in range(400 if count < 200 else 150):
            for key, found in measure(random, count, knife, level).items():
                hits[key].append(holds(found.estimate(), true[key].value))
    assert not outside_92_to_98(hits)


def test_17_of_17_is_wilsons_interval_and_a_true_96_percent_is_covered():
    perfect = Jackknife(range(17)).share(np.ones(17)).estimate()
    assert (perfect.low, perfect.high) == pytest.approx(
        binomtest(17, 17).proportion_ci(method="wilson")
    )
    knife = Jackknife(range(25))
    found = [knife.share(np.arange(25) < hits).estimate() for hits in range(26)]
    assert 0.92 <= binom.pmf(range(26), 25, 0.96) @ [holds(e, 0.96) for e in found] <= 0.98


@pytest.mark.parametrize("count", [20, 50, 200])
def test_paired_differences_are_covered(count):
    random, knife, hits = np.random.default_rng(0), Jackknife(people(count)), defaultdict(list)

    def both(count, knife, separation):
        truth, *models = two_models(random, count, separation)
        return [figures(truth, said, said >= 0.42, knife) for said in models]

    for separation in (1.0, 1.5, 2.0):
        true = both(MANY, Population(), separation)
        for _ in range(300 if count < 200 else 150):
            first, second = both(count, knife, separation)
            for key in first:
                lead = true[0][key].value - true[1][key].value
                hits[key].append(holds(first[key].minus(second[key]), lead))
    # Where two models seldom disagree, a count's interval errs on the wide side.
    assert min(map(np.mean, hits.values())) >= 0.92
    assert set(outside_92_to_98(hits)) <= (
        {"sensitivity", "specificity", "f1"} if count == 20 else set()
    )


@pytest.mark.parametrize(("count", "seed_spread"), [(100, 0.0), (100, 0.2), (500, 0.05)])
def test_two_equal_recipes_are_seldom_called_different(count, seed_spread):
    """A spread of 0.05 in the separation is one of 0.005 in the AUC."""
    random, knife, called = np.random.default_rng(0), Jackknife(people(count)), []

    def recipe(truth, difficulty):
        noise = 0.95 * difficulty + 0.25 * alike(random, count)
        own = partial(random.normal, size=count)
        seeds = [random.normal(2, seed_spread) * truth + noise + 0.2 * own() for _ in range(3)]
        return Statistic.over([auc_statistic(truth, scores, knife) for scores in seeds])

    for _ in range(400 if count < 500 else 150):
        truth, difficulty = two_classes(random, count), alike(random, count)
        called.append(not holds(recipe(truth, difficulty).minus(recipe(truth, difficulty)), 0))
    assert 0 < np.mean(called) <= 0.08


def too_sure(random, count, stretch):
    truth, said, _ = two_models(random, count, 1.5)
    return truth == 1, expit(stretch * logit(said))


@pytest.mark.parametrize("count", [20, 50, 200])
def test_figures_of_probabilities_are_covered(count):
    random, knife, hits = np.random.default_rng(0), Jackknife(people(count)), defaultdict(list)

    def measure(count, knife, stretch):
        happened, said = too_sure(random, count, stretch)
        found = probabilities.predictive_values(happened, said >= 0.42, knife)
        found["brier"] = probabilities.brier_score(happened, said, knife)
        return found | probabilities.calibration_line(happened, said, knife)

    for stretch in (1.0, 1.5):
        true = measure(MANY, Jackknife(np.arange(MANY) % 20), stretch)
        for _ in range(500):
            for key, found in measure(count, knife, stretch).items():
                hits[key].append(holds(found, true[key].value))
    assert not outside_92_to_98(hits)


@pytest.mark.slow
@pytest.mark.parametrize("count", [20, 100, 546])
def test_the_calibration_error_is_covered(count):
    random, hits = np.random.default_rng(0), []
    for stretch in (0.6, 1.0, 1.5, 2.5):
        true = calibration_error(*too_sure(random, MANY, stretch))
        for _ in range(150):
            found = probabilities.measure_calibration_error(*too_sure(random, count, stretch))
            hits.append(holds(found, true))
    assert not outside_92_to_98({"error": hits})


def test_figures_of_probabilities_match_literal_ones():
    happened, said = too_sure(np.random.default_rng(0), 200, 1.5)
    knife = Jackknife(people(200))
    line = LogisticRegression(C=np.inf, tol=1e-8).fit(logit(said)[:, None], happened)
    found = probabilities.calibration_line(happened, said, knife)
    assert found["calibration_slope"].value == pytest.approx(line.coef_[0, 0], abs=1e-4)
    shifted = expit(logit(said) + found["calibration_intercept"].value)
    assert shifted.mean() == pytest.approx(happened.mean())
    brier = probabilities.brier_score(happened, said, knife)
    assert brier.value == pytest.approx(brier_score_loss(happened, said))
    values = probabilities.at_prevalence(Estimate(0.9, 0.8, 1), Estimate(0.8, 0.7, 0.9), 0.1)
    assert (values["ppv"].value, values["npv"].value) == pytest.approx((9 / 27, 72 / 73))
    benefit = probabilities.net_benefit(np.arange(4) < 1, np.r_[0.9, 0.3, 0.1, 0.1], np.r_[0.2])
    assert benefit == pytest.approx([1 / 4 - 1 / 4 * 0.2 / 0.8])


@pytest.mark.parametrize("count", [20, 100])
def test_predictive_values_in_another_clinic_are_covered(count):
    random, knife, hits = np.random.default_rng(0), Jackknife(people(count)), defaultdict(list)

    def measure(count, knife, separation, threshold):
        truth, said, _ = two_models(random, count, separation)
        is_right = (said >= threshold) == truth
        rates = (knife.share(is_right, truth == side).estimate() for side in (1, 0))
        return probabilities.at_prevalence(*rates, 0.05)

    for setting in [(1.5, 0.42), (2.0, 0.42), (2.5, 0.8)]:
        true = measure(MANY, Jackknife(np.arange(MANY) % 20), *setting)
        for _ in range(300):
            for key, estimate in measure(count, knife, *setting).items():
                hits[key].append(holds(estimate, true[key].value))
    assert not outside_92_to_98(hits)


def test_no_false_alarm_among_59_does_not_show_a_ppv_of_1():
    sensitivity, specificity = (Jackknife(range(59)).share(np.arange(59) < n) for n in (45, 59))
    ppv = probabilities.at_prevalence(sensitivity.estimate(), specificity.estimate(), 0.05)["ppv"]
    assert (ppv.value, ppv.low, ppv.high) == pytest.approx((1, 0.39, 1), abs=0.01)
    never = Jackknife(range(9)).share(np.zeros(9)).estimate()
    assert list(probabilities.at_prevalence(never, specificity.estimate(), 0.05)) == ["npv"]


def test_the_calibration_slope_is_statsmodels():
    """From its binomial GLM, with the uncorrected cluster covariance times 100 / 98."""
    random = np.random.default_rng(0)
    y_prob = random.random(200)
    y_true = random.random(200) < y_prob
    line = probabilities.calibration_line(y_true, y_prob, Jackknife(people(200)))
    slope = line["calibration_slope"]
    assert (slope.value, slope.low) == pytest.approx((1.0680134, 0.7241927))


def test_separated_classes_have_no_slope():
    happened = np.arange(40) < 20
    said = np.where(happened, 0.9, 0.1) + np.linspace(0, 0.05, 40)
    found = probabilities.calibration_line(happened, said, Jackknife(range(40)))
    assert list(found) == ["calibration_intercept"]


def test_three_people_show_no_difference_and_one_no_slope():
    knife = Jackknife(range(3))
    assert holds(knife.share(np.ones(3)).minus(knife.share(np.zeros(3))), 0)
    happened, said = too_sure(np.random.default_rng(0), 100, 1)
    assert not probabilities.calibration_line(happened, said, Jackknife(np.zeros(100)))


@pytest.mark.parametrize("confidence", [0, 0.5, 0.9, 0.95, 0.999])
def test_critical_values_are_students(confidence):
    for freedom in (1, 1.3, 2, 4.5, 29, 1000, 999_999, 1e6, np.inf):
        wanted = t.ppf((1 + confidence) / 2, freedom)
        assert critical_t(confidence, freedom) == pytest.approx(wanted, rel=1e-5)
