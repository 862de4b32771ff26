"""How long training takes on this machine."""

import time

import torch
from torch import Tensor

from kneeml.models.objective import Objective
from kneeml.training.hardware import keep_freed_memory, precision_for, training_device
from kneeml.training.optimiser import create_optimiser
from kneeml.workspace.params.base import Train


def loss_on_device(objective: Objective, inputs: Tensor, labels: Tensor, params: Train) -> Tensor:
    """As training computes it, for an objective and a batch that are on `training_device`."""
    precision = precision_for(params.precision)
    kind = torch.float16 if precision == "16-mixed" else torch.bfloat16
    with torch.autocast(inputs.device.type, kind, enabled=precision != "32-true"):
        return objective.loss(inputs, labels)


def time_step(objective: Objective, inputs: Tensor, labels: Tensor, params: Train) -> float:
    """In seconds, once it is warm. It changes the objective's weights."""
    keep_freed_memory()
    inputs, labels = inputs.to(device := training_device()), labels.to(device)
    objective.fixed_shapes |= inputs.is_cuda
    optimiser = create_optimiser(objective.to(device), params)
    steps = 10 if inputs.is_cuda else 1
    for _ in range(2):
        start = time.perf_counter()
        for _ in range(steps):
            optimiser.zero_grad()
            (loss := loss_on_device(objective, inputs, labels, params)).backward()
            optimiser.step()
        loss.item()  # Waits for a GPU.
    return (time.perf_counter() - start) / steps


def work_in(drawn: float, validated: float, epochs: int) -> float:
    """In training cases. A validation case has no backward pass, which is two thirds of a step."""
    return (drawn + validated / 3) * epochs
