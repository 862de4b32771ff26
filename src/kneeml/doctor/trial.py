"""Training both tasks for a few steps on this machine's device, to show that it is right."""

import os
import subprocess
import sys
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kneeml.data.arrays import Arrays
from kneeml.doctor import Finding
from kneeml.doctor.samples import IMAGES, cases_for, objective_of, section_of
from kneeml.models.objective import Objective
from kneeml.runtime.settings import TaskName
from kneeml.training.batches import Cases
from kneeml.training.fit import Fitted, fit
from kneeml.training.hardware import gpu_count, precision_for, training_device
from kneeml.training.timing import loss_on_device, time_step

# A GPU draws other random numbers, so these leave nothing to chance.
_STILL = {f"augment.{key}": 0.0 for key in ("rotation", "shift", "zoom", "intensity")}
_CERTAIN: dict[TaskName, dict[str, Any]] = {
    "xray": {
        "network.shuffle": False,
        "network.context_tokens": None,
        "exchange.candidates": 3,
        "exchange.sequences": 4,
    },
    "mri": {"augment.mirror": False, "augment.drop_view": 0.0},
}
LOSS_TOLERANCE, LEAST_COSINE, RESUME_TOLERANCE = 0.02, 0.9, 0.02
"""They leave room for half precision, and for a GPU's sums, whose order varies."""
KILLED = 137
"""The status of a process that ended at once, with no cleaning up. Windows has no SIGKILL."""


def try_training() -> Iterator[Finding]:
    for task in IMAGES:
        yield _against_the_cpu(task)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for task in IMAGES:
            np.save(folder / f"{task}.npy", cases_for(section_of("demo", task), 24)[0])
        fitted = {task: _train(task, folder) for task in IMAGES}
        for task, run in fitted.items():
            text = f"{IMAGES[task]}: three epochs ran on {run.hardware}"
            yield Finding("Training", text, not np.isfinite(run.history[-1]["train_loss"]))
        yield _after_a_kill(fitted["xray"], folder)
    if gpu_count():
        yield from map(_compiled, IMAGES)


def _against_the_cpu(task: TaskName) -> Finding:
    section = section_of("demo", task, _STILL | _CERTAIN[task] | {"train.precision": "auto"})
    torch.manual_seed(0)
    reference, cases, device = objective_of(section), cases_for(section, 4), training_device()
    # A new classifier is all zeros, and would pass no gradient down.
    for parameter in reference.taps()[1].parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    (ours := deepcopy(reference).to(device)).fixed_shapes = True
    loss = loss_on_device(ours, cases[0].to(device), cases[1].to(device), section.recipe.train)
    wanted = reference.loss(*cases)
    gap = abs(loss.item() / wanted.item() - 1)
    cosine = torch.cosine_similarity(_gradient(loss, ours), _gradient(wanted, reference), 0).item()
    text = (
        f"{IMAGES[task]}: on {device} in {precision_for('auto')}, the loss is within {gap:.2%} of "
        f"the CPU reference's, and the gradients' cosine is {cosine:.4f}"
    )
    return Finding("Step", text, not (gap < LOSS_TOLERANCE and cosine > LEAST_COSINE))


def _gradient(loss: Tensor, objective: Objective) -> Tensor:
    parts = torch.autograd.grad(loss, list(objective.parameters()), materialize_grads=True)
    return torch.cat([part.flatten().double().cpu() for part in parts])


def _train(task: TaskName, folder: Path, resumes: bool = False, dies: bool = False) -> Fitted:
    changes = {"train.epochs": 3, "train.batch_size": 8, "train.precision": "auto"}
    section, arrays = section_of("demo", task, changes), Arrays(folder / f"{task}.npy")
    train, val = (Cases(arrays, rows, rows % 2) for rows in np.split(np.arange(24), [16]))
    die = (lambda *_: os._exit(KILLED)) if dies else None
    checkpoint = folder / "last.ckpt" if resumes else None
    return fit(partial(objective_of, section), train, val, section.recipe.train, die, checkpoint)


def _after_a_kill(unbroken: Fitted, folder: Path) -> Finding:
    code = f"import sys, {__name__} as t; t._train('xray', t.Path(sys.argv[1]), True, dies=True)"
    killed = subprocess.run([sys.executable, "-c", code, folder], capture_output=True)
    if killed.returncode != KILLED or not (folder / "last.ckpt").exists():
        return Finding("Resuming", "the run that was to be killed left no checkpoint", True)
    ends = [run.history[-1]["val_loss"] for run in (_train("xray", folder, True), unbroken)]
    gap = abs(ends[0] / ends[1] - 1)
    text = f"a run that was killed and resumed ends within {gap:.2%} of an unbroken one's loss"
    return Finding("Resuming", text, not gap <= (RESUME_TOLERANCE if gpu_count() else 1e-5))


def _compiled(task: TaskName) -> Finding:
    section = section_of("gpu", task)
    objective, train = objective_of(section), section.recipe.train
    cases = cases_for(section, train.batch_size)
    plain = time_step(objective, *cases, train)
    objective.loss = torch.compile(objective.loss, dynamic=False)  # type: ignore[method-assign]
    try:
        gain = plain / time_step(objective, *cases, train)
        outcome = f"it makes a step {gain:.2f} times as fast"
    except Exception as error:  # It needs a compiler, and can fail in many ways.
        gain, outcome = 0, type(error).__name__
    advice = "Set scale.compile to true" if gain > 1.1 else "Leave scale.compile off"
    return Finding("Compiling", f"{IMAGES[task]}: {outcome}. {advice}")
