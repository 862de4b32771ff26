"""Trying a package on the files of cases, for the gate."""

import json
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd

from kneeml.data.rows import CaseReader
from kneeml.errors import LOG, KneemlError, Refusal
from kneeml.prediction.packages import load_predictor
from kneeml.prediction.scoring import answer, one_per_case
from kneeml.runtime.sessions import cores

PROBE = Path(__file__).with_name("probe.py")
TIMED_CASES = 9


def score_alone(package: Path, cases: pd.DataFrame) -> pd.DataFrame:
    """Its answers in a fresh process that can import neither kneeml nor torch."""
    with TemporaryDirectory() as scratch:
        output, log = Path(scratch, "answers.json"), Path(scratch, "log")
        command = [sys.executable, "-P", "-B", *map(str, [PROBE, package.absolute(), output])]
        with (
            log.open("w", encoding="utf-8") as file,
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
            cause = (log.read_text("utf-8").strip().splitlines() or ["it was killed"])[-1]
            raise KneemlError(f"it does not answer in a fresh process: {cause[:300]}")
        answers = pd.DataFrame(json.loads(output.read_text("utf-8")))
        if (answers["status"] == "error").any():
            LOG.error("%s", log.read_text("utf-8"))
    return one_per_case(answers.set_index(cases.index[answers["source"].to_numpy(int)]))


def seconds_per_case(package: Path, cases: pd.DataFrame) -> float:
    """The median over a few cases, each with the machine to itself."""
    predictor, times = load_predictor(package, cores()), []
    for case in cases.sample(min(TIMED_CASES, len(cases)), random_state=0).to_dict("records"):
        start = time.perf_counter()
        answer(predictor, case)
        times.append(time.perf_counter() - start)
    return median(times)
