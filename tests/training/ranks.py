"""A small training, as a program, since Lightning runs it again for each rank."""

import sys
from pathlib import Path

import numpy as np
import psutil
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from kneeml.data.arrays import Arrays
from kneeml.models.sspe.objective import create_objective
from kneeml.training.batches import Cases
from kneeml.training.fit import fit
from kneeml.workspace.params.base import Scale, Train
from kneeml.workspace.params.xray import Xray


def train(folder, devices=1, nodes=1):
    """The first step's gradients, the start's and each epoch's scores, and where it listened."""
    gradients, addresses = [], []

    def keep(*_):
        gradients.append(torch.cat([p.grad.flatten() for p in objective.parameters()]))
        sockets = psutil.Process().net_connections()
        listening = [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN]
        by_rank = [listening] * devices * nodes
        if len(by_rank) > 1:
            torch.distributed.all_gather_object(by_rank, listening)
        addresses[:] = [address for rank in by_rank for address in rank]

    torch.manual_seed(0)
    section = Xray(preprocess={"size": 64}, recipe={"network": {"backbone": "test_vit"}})
    objective = create_objective(section, [[0], [1]])
    torch.nn.init.normal_(objective.network.head.weight, std=0.1)
    objective.begins_trained = True
    arrays = Arrays(folder / "arrays.npy")
    parts = [Cases(arrays, rows, rows % 2) for rows in np.split(np.arange(37), [16])]
    params = Train(
        epochs=2, batch_size=4, accumulate=2 // devices // nodes, precision="32-true", clip=0.0
    )
    with register_optimizer_step_post_hook(keep):
        fitted = fit(lambda: objective, *parts, params, scale=Scale(devices=devices, nodes=nodes))
    return gradients[0], [fitted.start, *fitted.history], addresses


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.save(train(folder, *map(int, sys.argv[2:])), folder / "result.pt")
