"""Validation AUC after equal minutes: the `cpu` preset, and the same with both savings off in fp32.

python -m benchmarks.equal_time [MINUTES], in a workspace after `dvc repro preprocess`
"""

import sys
import time
from itertools import count

import numpy as np
import torch

from benchmarks.speed.training import stepper
from kneeml.data.cohort import learnable, load_arrays, load_cohort
from kneeml.doctor.samples import section_of
from kneeml.evaluation.intervals import Jackknife
from kneeml.evaluation.metrics import auc, auc_statistic
from kneeml.training.batches import EpochSampler, loader
from kneeml.training.data import TrainingData
from kneeml.training.hardware import fastest_precision
from kneeml.training.optimiser import create_optimiser, rate_factor
from kneeml.workspace import Workspace

# Three targets are 21 sequences. Sixteen would leave it a few steps in all.
LITERAL = {"network.context_tokens": None, "train.batch_size": 3}
LITERAL |= {"exchange.candidates": 2, "exchange.sequences": 4, "exchange.share": 1.0}


def batches(cases, params):
    sampler = EpochSampler(cases.labels, params.oversample, params.seed)
    for epoch in count():
        sampler.set_epoch(epoch)
        yield from loader(cases, params.batch_size, sampler)


def train_for(seconds, data, recipe, precision):
    """The rate's schedule follows the clock. Gives the validation scores."""
    torch.manual_seed(0)
    network, drawn = data.objective(recipe), batches(data.cases(data.train), recipe.train)
    optimiser, start = create_optimiser(network, recipe.train), time.monotonic()

    @optimiser.register_step_pre_hook
    def clip(*_):
        torch.nn.utils.clip_grad_norm_(network.parameters(), recipe.train.clip)

    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda _: rate_factor(time.monotonic() - start, seconds, recipe.train)
    )
    step = stepper(optimiser, lambda: network.loss(*next(drawn)), precision)
    while time.monotonic() - start < seconds:
        step()
        schedule.step()
    with torch.no_grad():
        logits = [network.eval()(images)[0] for images, _ in loader(data.cases(data.val), 8)]
    scores = torch.cat(logits).diff()[:, 0].numpy()
    (area,) = auc(data.val["truth"], scores, np.ones((1, len(scores))))
    print(f"{schedule.last_epoch * recipe.train.batch_size} targets, AUC {area:.3f}", flush=True)
    return scores


if __name__ == "__main__":
    workspace = Workspace()
    seconds, model = 60 * float([*sys.argv, 20][1]), workspace.params().models["knee-oa"]
    train, val = (learnable(load_cohort(workspace, model), split) for split in ("train", "val"))
    params, val = section_of("cpu", "xray"), val[val["truth"] >= 0]
    data = TrainingData(model, params, load_arrays(workspace, model), train, val)
    ours = train_for(seconds, data, params.recipe, fastest_precision())
    literal = train_for(seconds, data, params.recipe.changed(LITERAL), "32-true")
    a, b = (auc_statistic(val["truth"], s, Jackknife(val["person"])) for s in (ours, literal))
    print("The preset leads by", a.minus(b))
