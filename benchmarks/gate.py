"""How often a better model passes the gate, and a worse one. Each person has two alike knees.

python -m benchmarks.gate [trained | adapted | recalibrated] [SAMPLES]
"""

import sys

import numpy as np

from kneeml.data.cohort import folds
from kneeml.evaluation.adaptation_choice import ranked_probability_score
from kneeml.evaluation.calibration import Calibrated
from kneeml.pipeline.adaptation.local import FOLDS, Local
from kneeml.pipeline.adaptation.outcome import CALIBRATION, NOTHING, cross_validate
from kneeml.runtime.settings import CalibratedTarget, Settings
from tests.evaluation import simulation
from tests.evaluation.simulation import graded, passes_as_adapted, true_figure

COUNTS = (30, 100, 300)
PARENT = (0.55, 0.5)
"""Its blur and its shift: at this hospital it grades too high."""
CHILDREN = [(0.7, 0.6), (0.6, 0.52), PARENT, (0.55, 0.35), (0.55, 0.0), (0.45, 0.0)]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def trained(samples):
    """A trained challenger, by its lead in AUC over the champion."""
    leads = (-0.1, -0.02, 0.0, 0.02, 0.05)
    row("Validation knees", *(f"{lead:+.2f}" for lead in leads))
    for count in (30, 100, 540):
        row(count, *(f"{simulation.pass_rate(count, lead, samples):.0%}" for lead in leads))


def adapted(samples):
    """A child that is truly worse than its parent, equal to it, or better."""
    for classes, figure in [(5, "kappa"), (2, "mean of sensitivity and specificity")]:
        print(f"{classes} classes. The parent's {figure} is {true_figure(classes, *PARENT):.2f}.")
        row("Knees", *(f"{true_figure(classes, *child):.2f}" for child in CHILDREN))
        for count in COUNTS:
            rates = simulation.adapted_pass_rates(classes, count, PARENT, CHILDREN, samples)
            row(count, *(f"{rate:.0%}" for rate in rates))


def recalibrated(samples):
    """The whole of `adapt` with a new calibration. Its model is then scored on 4,000 new knees."""
    ends = ["Passes, better", "Passes, worse", "Stopped, better", "Stopped, worse", "Unchanged"]
    row("Classes", "Parent's shift", "Knees", *ends)
    for classes in (5, 2):
        for shift in (0.5, 0.0):
            for count in COUNTS:
                random = np.random.default_rng(0)
                world = graded(classes, *random.normal(size=(2, 4000)), PARENT[0], shift)
                seen = [_adapt(random, world, count, shift) for _ in range(samples)]
                row(classes, shift, count, *(f"{seen.count(end) / samples:.0%}" for end in ends))


def _adapt(random, world, count, shift):
    classes = len(world.classes)
    before = graded(classes, *simulation.site(random, classes, count), PARENT[0], shift)
    names = {name: [number] for number, name in enumerate(before.classes)}
    target = CalibratedTarget("grade", names, calibration=simulation.calling_rule(classes))
    cases, logits = before.cases.assign(fold=folds(before.cases, FOLDS)), np.log(before.y_prob)
    settings = Settings("xray", [target], {}, False)
    local = Local(None, settings, cases, cases, None, logits, before.y_prob, None, [])
    way, _, after = cross_validate(local, {CALIBRATION: logits})
    if way == NOTHING:
        return "Unchanged"
    calibration = Calibrated.fit(logits, local.truth).calibration
    ours, theirs = (
        ranked_probability_score(world.y_true, y_prob).mean()
        for y_prob in (calibration.probabilities(np.log(world.y_prob)), world.y_prob)
    )
    verdict = "Passes" if passes_as_adapted(after, local.before) else "Stopped"
    return f"{verdict}, {'better' if ours < theirs else 'worse'}"


if __name__ == "__main__":
    tables = {table.__name__: table for table in (trained, adapted, recalibrated)}
    for name in sys.argv[1:2] or tables:
        print(f"\n{tables[name].__doc__}")
        tables[name](int(sys.argv[2]) if sys.argv[2:] else 500)
