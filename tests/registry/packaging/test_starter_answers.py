"""The starter's probabilities, which no change of the code may move.

The phantoms are stored, since another processor may round a few of their pixels the other way.
"""

from pathlib import Path

import pytest

from kneeml.prediction.packages import STARTER, load_predictor
from kneeml.runtime.case import Case
from kneeml.runtime.table import GRADE_NOISE, noise_key

PROBABILITIES = {
    "grade0R.png": [0.041556, 0.168103, 0.719682, 0.070644, 0.000014],
    "grade2L.png": [0.001132, 0.025875, 0.625690, 0.346903, 0.000399],
    "grade4R.png": [0.000000, 0.000012, 0.021364, 0.900022, 0.078603],
}


def test_the_starter_gives_the_same_probabilities_on_fixed_phantoms():
    predictor, folder = load_predictor(STARTER), Path(__file__).with_name("phantoms")
    for name, expected in PROBABILITIES.items():
        (answer,) = predictor.predict(Case({"image": (folder / name).read_bytes()}))
        # Alignment rounds its crop to whole grey levels, which processors can do differently.
        assert list(answer.probabilities.values()) == pytest.approx(expected, abs=2e-3), name


def test_its_noise_has_been_measured():
    assert list(GRADE_NOISE) == [noise_key(load_predictor(STARTER).settings)]
