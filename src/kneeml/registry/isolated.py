"""Scoring in a fresh process that can import neither kneeml nor torch."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from kneeml.errors import LOG, KneemlError, Refusal
from kneeml.registry.scoring import one_per_case, request_of

PROBE = Path(__file__).with_name("probe.py")


def score_alone(package: Path, cases: pd.DataFrame, strained: int = 0) -> pd.DataFrame:
    """About `strained` of the answers also get `seconds`, `shift` and `contrast`."""
    every = strained and max(len(cases) // strained, 1)
    with TemporaryDirectory() as scratch:
        output, log = Path(scratch, "answers.json"), Path(scratch, "log")
        command = [
            sys.executable,
            "-P",
            "-B",
            *map(str, [PROBE, package.absolute(), output, every]),
        ]
        with (
            log.open("w") as file,
            suppress(BrokenPipeError),
            subprocess.Popen(command, stdin=subprocess.PIPE, stderr=file, cwd=scratch) as probe,
        ):
            assert probe.stdin
            for position, row in enumerate(cases.to_dict("records")):
                request = {"source": str(position)}
                with suppress(Refusal):  # The model refuses a row that has no file.
                    request |= request_of(row)
                probe.stdin.write(json.dumps(request).encode() + b"\n")
        if not output.exists():
            cause = (log.read_text().strip().splitlines() or ["it was killed"])[-1]
            raise KneemlError(f"it does not answer in a fresh process: {cause[:300]}")
        answers = pd.DataFrame(json.loads(output.read_text()))
        if (answers["status"] == "error").any():
            LOG.error("%s", log.read_text())
    return one_per_case(answers.set_index(cases.index[answers["source"].to_numpy(int)]))
