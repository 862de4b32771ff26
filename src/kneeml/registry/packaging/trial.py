"""Trying a package on the files of cases, for the gate."""

import json
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from kneeml.data.manifest import CaseReader
from kneeml.errors import LOG, KneemlError, Refusal
from kneeml.prediction.packages import load_predictor
from kneeml.prediction.scoring import answer, one_per_case
from kneeml.runtime.sessions import cores
from kneeml.runtime.views import shifted

PROBE = Path(__file__).with_name("probe.py")
CASES, SHIFT, GAMMA = 40, 0.015, 1.1


def score_alone(package: Path, cases: pd.DataFrame) -> pd.DataFrame:
    """Its answers in a fresh process that can import neither kneeml nor torch."""
    with TemporaryDirectory() as scratch:
        output, log = Path(scratch, "answers.json"), Path(scratch, "log")
        command = [sys.executable, "-P", "-B", *map(str, [PROBE, package.absolute(), output])]
        with (
            log.open("w") as file,
            suppress(BrokenPipeError),
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=file, cwd=scratch) as probe,
        ):
            assert probe.stdin
            for position, row in enumerate(cases.to_dict("records")):
                request = {"source": str(position)}
                with suppress(Refusal):  # The model refuses a row that has no file.
                    case = CaseReader().read(row)
                    request |= {k: b64encode(data).decode() for k, data in case.files.items()}
                    request |= case.options
                probe.stdin.write(json.dumps(request).encode() + b"\n")
        if not output.exists():
            cause = (log.read_text().strip().splitlines() or ["it was killed"])[-1]
            raise KneemlError(f"it does not answer in a fresh process: {cause[:300]}")
        answers = pd.DataFrame(json.loads(output.read_text()))
        if (answers["status"] == "error").any():
            LOG.error("%s", log.read_text())
    return one_per_case(answers.set_index(cases.index[answers["source"].to_numpy(int)]))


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
