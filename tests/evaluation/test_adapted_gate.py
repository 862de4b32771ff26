"""The gate for an adapted model, on people with two alike knees."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kneeml.evaluation import adapted_gate as gate
from kneeml.evaluation.adaptation_choice import mean_gain
from kneeml.evaluation.gate_rules import Verdict
from kneeml.evaluation.steadiness import Steadiness
from kneeml.workspace.params.schema import Gate
from tests.evaluation.simulation import adapted_pass_rates, graded, people, site

PARENT, BETTER, WORSE = (0.55, 0.5), (0.55, 0.0), (0.7, 0.6)
CHANGED = gate.AgainstParent("parent", {})


def models(classes, count, *each):
    knees = site(np.random.default_rng(0), classes, count)
    return [graded(classes, *knees, *model) for model in each]


@pytest.mark.parametrize("classes", [2, 5])
def test_on_a_hundred_knees_a_better_model_passes_and_a_worse_one_does_not(classes):
    better, equal, worse = adapted_pass_rates(classes, 100, PARENT, [BETTER, PARENT, WORSE], 40)
    assert better >= 0.8
    assert equal <= 0.3
    assert worse <= 0.05


def test_a_gains_standard_error_is_that_of_the_peoples_means():
    gains = np.random.default_rng(0).normal(size=40)
    means = gains.reshape(20, 2).mean(axis=1)
    assert mean_gain(gains, people(40)) == pytest.approx((means.mean(), pd.Series(means).sem()))


@pytest.mark.parametrize("classes", [2, 5])
def test_a_secondary_figure_stops_a_model_only_where_its_loss_is_clear(classes):
    def verdict(count):
        before, after = models(classes, count, (0.5, 0), (0.65, 0))
        return gate.judge_harm(after, before, Gate())

    assert verdict(40).passed
    assert "falls by" in verdict(2000).detail
    assert not verdict(2000).passed


def test_clear_harm_to_one_side_stops_a_model_that_is_better_on_the_whole():
    before, after, bad = models(5, 600, (0.55, 0.7), BETTER, (0.55, 1.5))
    is_left = (before.cases["side"] == "L").to_numpy()
    after = replace(after, y_pred=np.where(is_left, bad.y_pred, after.y_pred))
    verdicts = gate.judge_against_parent(after, before, Gate())
    assert verdicts["parent"].outcome == "passed"
    assert verdicts["subgroups"].outcome == "failed"
    assert "side L falls" in verdicts["subgroups"].detail
    assert "side R" not in verdicts["subgroups"].detail


def test_the_floor_and_calibration_do_not_fail_by_noise():
    def outcomes(count):
        (model,) = models(2, count, (1.2, 0.9))
        verdicts = gate.judge_main_target(model, None, CHANGED, Gate(min_auc=0.88))
        return verdicts["floor"].outcome, verdicts["calibration"].outcome

    assert outcomes(60) == ("warning", "warning")
    assert outcomes(1000) == ("failed", "warning")


def test_a_champion_is_replaced_by_a_better_model_or_by_a_wish():
    champion, weaker = models(5, 200, BETTER, PARENT)
    eager = replace(champion, y_pred=np.full(200, 4))
    wish, idle = replace(CHANGED, sets_point=True), replace(CHANGED, adds_nothing=True)

    def passes(challenger, rival, adapted):
        return gate.judge_against_champion(challenger, rival, adapted, Gate()).passed

    assert passes(champion, weaker, CHANGED)
    assert not passes(weaker, champion, CHANGED)
    assert not passes(weaker, champion, wish)
    assert not passes(eager, weaker, CHANGED)
    assert passes(eager, weaker, wish)
    assert passes(eager, champion, wish)
    assert not passes(champion, champion, idle)
    assert not passes(champion, weaker.subset(np.arange(200) < 20), CHANGED)


def test_an_unsteady_model_fails_only_where_its_parent_is_clearly_steadier():
    def steadiness(changes):
        changed = pd.DataFrame({"moved": np.arange(40) < changes}, people(40).astype(str))
        return Steadiness(changed, changed & False, {"moved": "Moved"})

    verdicts = [
        gate.judge_unsteady(Verdict(False, ""), steadiness(20), steadiness(parents)).outcome
        for parents in (24, 17, 4)
    ]
    assert verdicts == ["warning", "warning", "failed"]
