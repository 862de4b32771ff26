"""The time and the memory of `kneeml predict`, with a workbook and a page, as an export grows.

python -m benchmarks.predict_scale MODEL 100 400
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.films import as_dicom, film
from tests.helpers import save

DRAWN = 8

if __name__ == "__main__":
    model, *sizes = sys.argv[1:]
    drawn = [film(seed=seed)[0] for seed in range(DRAWN)]
    for size in map(int, sizes):
        with TemporaryDirectory() as top:
            for number in range(size):
                person, visit = divmod(number, 4)
                tags = {"PatientID": f"P{person}", "StudyDate": f"{2020 + visit}0101"}
                save(Path(top, f"films/{number}.dcm"), as_dicom(drawn[number % DRAWN], **tags))
            words = ["predict", model, f"{top}/films", "-o", f"{top}/a.xlsx"]
            start = time.perf_counter()
            with subprocess.Popen(["kneeml", *words, "--page", f"{top}/a.html"]) as run:
                _, status, usage = os.wait4(run.pid, 0)
            assert status == 0
            seconds, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
            print(f"{size} films: {seconds:.1f} s, CPU {busy:.1f} s, {usage.ru_maxrss >> 10} MiB")
