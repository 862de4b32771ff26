"""The optimiser and its schedule."""

import math
from collections import defaultdict

import torch
from torch.optim import Optimizer

from kneeml.models.objective import Objective
from kneeml.training.hardware import precision_for
from kneeml.workspace.params.base import Train


def create_optimiser(objective: Objective, params: Train) -> Optimizer:
    groups = defaultdict(list)
    for name, parameter in objective.named_parameters():
        depth = objective.depth(name)
        factor = params.layer_decay ** (depth - 1) if depth else params.head_boost
        decays = parameter.ndim > 1 and not name.endswith(("_token", "pos_embed"))
        groups[factor, decays].append(parameter)
    kind = torch.optim.AdamW if params.optimizer == "adamw" else torch.optim.Adam
    return kind(
        [
            {
                "params": parameters,
                "lr": params.learning_rate * factor,
                "weight_decay": params.weight_decay * decays,
            }
            for (factor, decays), parameters in groups.items()
        ],
        # A fused optimiser unscales fp16 gradients itself, too late for clipping. False would also
        # turn off `foreach`, the next fastest.
        fused=None if precision_for(params.precision) == "16-mixed" else True,
    )


def rate_factor(step: int, steps: int, params: Train) -> float:
    warmup = round(params.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    if params.schedule == "constant":
        return 1.0
    return (1 + math.cos(math.pi * (step - warmup) / max(steps - warmup, 1))) / 2
