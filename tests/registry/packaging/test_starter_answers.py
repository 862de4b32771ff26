"""The starter's probabilities, which no change of the code may move.

The phantoms are stored, since another processor may round a few of their pixels the other way.
"""

from pathlib import Path

import pytest

from kneeml.prediction.packages import STARTER, load_predictor
from kneeml.runtime.case import Case
from kneeml.runtime.table import GRADE_NOISE, noise_key

PROBABILITIES = {
    "grade0R.png": [0.006075, 0.072026, 0.730052, 0.191690, 0.000157],
    "grade2L.png": [0.002060, 0.040140, 0.668773, 0.288640, 0.000387],
    "grade4R.png": [0.000000, 0.000049, 0.041151, 0.897868, 0.060932],
}


def test_the_starter_gives_the_same_probabilities_on_fixed_phantoms():
    predictor, folder = load_predictor(STARTER), Path(__file__).with_name("phantoms")
    for name, expected in PROBABILITIES.items():
        (answer,) = predictor.predict(Case({"image": (folder / name).read_bytes()}))
        # Alignment rounds its crop to whole grey levels, which processors can do differently.
        assert list(answer.probabilities.values()) == pytest.approx(expected, abs=2e-3), name


def test_its_noise_has_been_measured():
    assert list(GRADE_NOISE) == [noise_key(load_predictor(STARTER).settings)]
