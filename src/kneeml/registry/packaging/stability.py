"""How long a package takes, and how far it moves under two changes that mean nothing."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

from kneeml.prediction.packages import load_predictor
from kneeml.prediction.scoring import answer
from kneeml.runtime.sessions import cores
from kneeml.runtime.views import shifted

CASES, SHIFT, GAMMA = 40, 0.015, 1.1


def measure_stability(package: Path, cases: pd.DataFrame) -> pd.DataFrame:
    """For about 40 of the cases: `seconds`, and the largest change under `shift` and `contrast`."""
    predictor, rows = load_predictor(package, cores()), []
    calibration = predictor.settings.target.calibration
    for case in cases[:: max(len(cases) // CASES, 1)].to_dict("records"):
        start = time.perf_counter()
        first = answer(predictor, case)[0]
        row = {"seconds": time.perf_counter() - start}
        if (array := first.array) is None:
            continue
        down, across = (max(round(SHIFT * size), 1) for size in array.shape[-2:])
        changed = {
            "shift": shifted(array, down, across),
            "contrast": np.rint(255 * (array / 255) ** GAMMA).astype(np.uint8),
        }
        for name, other in changed.items():
            moved = calibration.probabilities(predictor.run(other)["logits"])
            row[name] = np.abs(moved - list(first.probabilities.values())).max()
        rows.append(row)
    return pd.DataFrame(rows)
