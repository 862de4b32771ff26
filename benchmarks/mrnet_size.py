"""Time and memory at MRNet's size, on phantoms, with the paper preset. It needs 30 GB of disk.

python benchmarks/mrnet_size.py NEW_FOLDER
"""

import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from kneeml.data.phantoms.exams import write_phantoms
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.pipeline.create import create_workspace
from kneeml.pipeline.datasets import add
from kneeml.workspace import Workspace

EXAMS, STEPS = 1250, 2


def peak_gb(who):
    return f"{resource.getrusage(who).ru_maxrss * 1024 / 1e9:.2f} GB"


def take_steps(workspace):
    from kneeml.data.cohort import load_arrays, load_cohort, prepared_part
    from kneeml.models.fusion.objective import create_objective
    from kneeml.training.batches import Cases
    from kneeml.training.fit import fit

    params = workspace.params()
    recipe = params.mri.recipe.train.model_copy(update={"epochs": 1})
    exams = prepared_part(load_cohort(workspace, params.models["knee-acl"]), "train")
    parts = (
        exams.head(STEPS * recipe.batch_size * recipe.accumulate),
        exams.groupby("truth").tail(1),
    )
    arrays = load_arrays(workspace, params.models["knee-acl"])
    cases = (Cases(arrays, part["row"].to_numpy(), part["truth"].to_numpy()) for part in parts)
    return fit(partial(create_objective, params.mri, [[0], [1]]), *cases, recipe).hardware


if __name__ == "__main__":
    workspace = Workspace(Path(sys.argv[1]).absolute())
    create_workspace(workspace.root, "paper")
    write_phantoms(drawn := workspace.root / "data/drawn", seed=0, count=EXAMS, size=256)
    (drawn / PHANTOM_MARK).touch()
    add(workspace, drawn)

    start = time.monotonic()
    subprocess.run(["dvc", "repro", "preprocess"], cwd=workspace.root, check=True)
    peak = peak_gb(resource.RUSAGE_CHILDREN)
    print(f"To preprocessed: {time.monotonic() - start:.0f} s; largest process {peak}", flush=True)
    start, hardware = time.monotonic(), take_steps(workspace)
    peak = peak_gb(resource.RUSAGE_SELF)
    print(f"{STEPS} optimiser steps on {hardware}: {time.monotonic() - start:.0f} s; {peak}")
