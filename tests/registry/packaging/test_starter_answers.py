"""The starter's probabilities, as release 2 gave them.

The phantoms are stored, since another processor may round a few of their pixels the other way.
"""

from pathlib import Path

import pytest

from kneeml.prediction.packages import STARTER, load_predictor
from kneeml.runtime.case import Case

PROBABILITIES = {
    "grade0R.png": [0.198151, 0.407426, 0.369471, 0.024396, 0.000555],
    "grade2L.png": [0.003156, 0.040776, 0.808551, 0.145075, 0.002441],
    "grade4R.png": [0.000026, 0.000596, 0.019221, 0.937339, 0.042818],
}


def test_the_starter_gives_the_same_probabilities_on_fixed_phantoms():
    predictor, folder = load_predictor(STARTER), Path(__file__).with_name("phantoms")
    for name, expected in PROBABILITIES.items():
        (answer,) = predictor.predict(Case({"image": (folder / name).read_bytes()}))
        assert list(answer.probabilities.values()) == pytest.approx(expected, abs=1e-4), name
