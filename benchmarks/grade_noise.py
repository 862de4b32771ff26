"""The starter's noise in expected grade: `python -m benchmarks.grade_noise PATH/kneeKL224`.

It prints the entry of `GRADE_NOISE` in runtime/table.py, from every fourth validation crop under
the six changes that measure steadiness.
"""

import sys
from pathlib import Path

import numpy as np

from kneeml.prediction.packages import STARTER, load_predictor
from kneeml.prediction.perturbations import PERTURBATIONS, perturbed
from kneeml.runtime.case import Case
from kneeml.runtime.table import noise_key

if __name__ == "__main__":
    predictor, grades = load_predictor(STARTER), []
    for path in sorted(Path(sys.argv[1]).glob("val/*/*.png"))[::4]:
        case = Case({"image": path.read_bytes()})
        if (knee := predictor.predict(case)[0]).status == "ok":
            copies = map(predictor.predict, perturbed(case, knee, predictor.settings))
            grades.append([copy[0].outputs.get("expected_grade", np.nan) for copy in copies])
    apart = np.abs(np.array(grades)[:, 1:] - np.array(grades)[:, :1])
    for name, column in zip(PERTURBATIONS, apart.T, strict=True):
        print(f"{name}: {np.nanmean(column):.3f} on average")
    print(f"{len(apart)} knees:", {noise_key(predictor.settings): np.nanpercentile(apart, 95)})
