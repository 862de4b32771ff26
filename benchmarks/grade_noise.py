"""The starter's noise in expected grade: `python -m benchmarks.grade_noise PATH/kneeKL224`.

It prints the entry of `GRADE_NOISE` in runtime/table.py, from every second validation crop under
the six changes that measure steadiness, and the share of grades that each one changes.
"""

import sys
from pathlib import Path

import numpy as np

from kneeml.prediction.packages import STARTER, load_predictor
from kneeml.prediction.perturbations import PERTURBATIONS, perturbed
from kneeml.runtime.case import Case
from kneeml.runtime.table import noise_key

if __name__ == "__main__":
    predictor, grades, changed = load_predictor(STARTER), [], []
    for path in sorted(Path(sys.argv[1]).glob("val/*/*.png"))[::2]:
        case = Case({"image": path.read_bytes()})
        if (knee := predictor.predict(case)[0]).status == "ok":
            copies = [predictor.predict(c)[0] for c in perturbed(case, knee, predictor.settings)]
            grades.append([copy.outputs.get("expected_grade", np.nan) for copy in copies])
            changed.append([copy.prediction != copies[0].prediction for copy in copies[1:]])
    apart = np.abs(np.array(grades)[:, 1:] - np.array(grades)[:, :1])
    for name, column, share in zip(PERTURBATIONS, apart.T, np.mean(changed, axis=0), strict=True):
        print(f"{name}: {np.nanmean(column):.3f} on average, and {share:.1%} of the grades")
    print(f"{len(apart)} knees:", {noise_key(predictor.settings): np.nanpercentile(apart, 95)})
