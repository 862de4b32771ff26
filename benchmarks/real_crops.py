"""Polarity and side on every real crop. The tests try a sample of them.

python -m benchmarks.real_crops FOLDER, where FOLDER is as for KNEEML_TEST_DATA
"""

import sys
from pathlib import Path

from kneeml.errors import Refusal
from kneeml.runtime.case import Case, Prepared
from kneeml.runtime.xray.prepare import prepare


def knees_in(path):
    try:
        rows = prepare(Case({"image": path.read_bytes()}), {"size": 224})
    except Refusal:
        return []
    return [row for row in rows if isinstance(row, Prepared)]


def main(folder):
    root, negatives, wrong_sides, refused = folder / "kneeKL224", set(), 0, 0
    for path in (paths := list(root.glob("*/*/*.png"))):
        refused += not (knees := knees_in(path))
        wrong_sides += any(knee.fields["side"] != path.stem[-1] for knee in knees)
        if any("negative" in warning for knee in knees for warning in knee.warnings):
            negatives.add(path.relative_to(root).as_posix())
    listed = set((folder / "kneeKL224-negatives.txt").read_text().split())
    print(f"Of {len(paths)} crops, {refused} are refused and {wrong_sides} get the wrong side.")
    print(f"Of {len(listed)} negatives, {len(listed - negatives)} are missed.")
    print(f"{len(negatives - listed)} other crops are taken for negatives.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
