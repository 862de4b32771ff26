"""Samples from populations whose true figures are known. Each person has two knees."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri, softmax

from kneeml.evaluation.adapted_gate import judge_against_parent, judge_floor, judge_gain
from kneeml.evaluation.gate_rules import judge_pairs, judge_sample
from kneeml.evaluation.metrics import every_class, kappa
from kneeml.evaluation.predictions import Predictions
from kneeml.runtime.calibration import Calibration
from kneeml.workspace.params.schema import Gate

GRADE_CUTS = [-0.3, 0.2, 0.9, 1.6]


def alike(random, count, correlation=0.6):
    """Standard normal values, of which each neighbouring two are correlated."""
    own, shared = random.normal(size=count), random.normal(size=count // 2).repeat(2)
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def people(count):
    return np.arange(count) // 2


def predictions(truth, scores, called=None, person=None, **columns):
    """By default the likeliest class is called, and each case is another person's."""
    y_prob = every_class(scores)
    person = np.arange(len(truth)) if person is None else person
    cases = pd.DataFrame({"truth": truth, "person": np.asarray(person, str), **columns})
    y_pred = y_prob.argmax(axis=1) if called is None else np.asarray(called, int)
    return Predictions(cases, [f"KL-{n}" for n in range(y_prob.shape[1])], y_prob, y_pred)


def two_classes(random, count):
    """At least three knees of each."""
    while not 3 <= (truth := (alike(random, count) > 0.2).astype(int)).sum() <= count - 3:
        pass
    return truth


def calibrated(truth, separation, noise):
    """The true probabilities of scores whose AUC is ndtr(separation / sqrt(2))."""
    prior = np.log(0.4207 / 0.5793)
    return expit(separation * (separation * truth + noise - separation / 2) + prior)


def grades(random, count, blur):
    """True grades, and a model's probabilities."""
    truth = np.digitize(alike(random, count), GRADE_CUTS)
    seen = truth + blur * alike(random, count, 0.3)
    return truth, softmax(-((seen[:, None] - np.arange(5)) ** 2) / (2 * blur**2), axis=1)


def pass_rate(count, lead, samples):
    """Of a challenger that leads a champion of AUC 0.92. Their errors correlate at 0.9."""
    random, passed = np.random.default_rng(0), 0
    for _ in range(samples):
        truth, noise = two_classes(random, count), alike(random, count, 0.4)
        own = 0.9 * noise + np.sqrt(1 - 0.9**2) * alike(random, count, 0.4)
        challenger, champion = (
            predictions(truth, np.sqrt(2) * ndtri(auc) * truth + error, person=people(count))
            for auc, error in [(0.92 + lead, own), (0.92, noise)]
        )
        passed += judge_pairs(challenger, champion, Gate()).passed
    return passed / samples


def kappa_pass_rate(count, lead, samples, sites=1):
    """The same for five grades, against a champion of kappa 0.84 at each of so many equal sites."""
    random, passed = np.random.default_rng(0), 0

    def called(truth, error):
        return np.rint(truth + error).clip(0, 4).astype(int)

    many, errors = np.digitize(alike(random, 40_000), GRADE_CUTS), random.normal(size=40_000)
    blurs, ones = np.linspace(1.3, 0.4, 10), np.ones((1, len(many)))
    kappas = [kappa(many, called(many, blur * errors), ones)[0] for blur in blurs]
    for _ in range(samples):
        truth, noise = np.digitize(alike(random, count), GRADE_CUTS), alike(random, count, 0.4)
        own = 0.9 * noise + np.sqrt(1 - 0.9**2) * alike(random, count, 0.4)
        challenger, champion = (
            predictions(
                truth,
                np.eye(5)[called(truth, np.interp(level, kappas, blurs) * error)],
                person=people(count),
                extra_site=(people(count) % sites).astype(str),
            )
            for level, error in [(0.84 + lead, own), (0.84, noise)]
        )
        passed += judge_pairs(challenger, champion, Gate()).passed
    return passed / samples


def calling_rule(classes):
    return Calibration(1.0, [0.0] * classes, None if classes > 2 else 1 - ndtr(0.2), median=True)


def graded(classes, severity, noise, blur, shift=0.0):
    """A model that sees each knee's severity through noise, and `shift` too high.

    Without a shift, its probabilities are the true ones for what it sees.
    """
    cuts, known = np.array(GRADE_CUTS if classes > 2 else [0.2]), 1 / (1 + blur**2)
    expected = known * (severity + blur * noise) + shift
    up_to = ndtr((cuts - expected[:, None]) / np.sqrt(1 - known))
    y_prob = np.diff(up_to, prepend=0, append=1).clip(1e-9)
    sides = np.resize(["L", "R"], len(severity))
    truth, person = np.digitize(severity, cuts), people(len(severity))
    return predictions(truth, y_prob, calling_rule(classes).decide(y_prob), person, side=sides)


@cache
def true_figure(classes, blur, shift=0.0):
    """Kappa for five grades. For two classes, the mean of sensitivity and specificity."""
    model = graded(classes, *np.random.default_rng(0).normal(size=(2, 100_000)), blur, shift)
    if classes > 2:
        return kappa(model.y_true, model.y_pred, np.ones((1, len(model))))[0]
    return np.mean(model.confusion.diagonal() / model.confusion.sum(axis=1))


def passes_as_adapted(child, parent):
    """Every check of an adapted model that its answers and the labels decide."""
    if not judge_gain(child, parent, "its parent").passed:
        return False  # The other checks take most of the time.
    verdicts = judge_against_parent(child, parent, Gate()).values()
    checks = [judge_sample(child, Gate()), judge_floor(child, Gate()), *verdicts]
    return all(verdict.passed for verdict in checks)


def site(random, classes, count):
    """Severities and a parent's noise, for knees that are varied enough for the gate to judge."""
    while True:
        severity, noise = alike(random, count), alike(random, count, 0.4)
        if judge_sample(graded(classes, severity, noise, 1), Gate()).passed:
            return severity, noise


def adapted_pass_rates(classes, count, parent, children, samples):
    """Each model is a blur and a shift. A child's noise correlates with its parent's at 0.9."""
    random, passed = np.random.default_rng(0), np.zeros(len(children))
    for _ in range(samples):
        severity, noise = site(random, classes, count)
        before = graded(classes, severity, noise, *parent)
        noise = 0.9 * noise + np.sqrt(1 - 0.9**2) * alike(random, count, 0.4)
        for number, child in enumerate(children):
            after = replace(graded(classes, severity, noise, *child), cases=before.cases)
            passed[number] += passes_as_adapted(after, before)
    return passed / samples
