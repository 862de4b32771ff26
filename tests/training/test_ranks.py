import sys
from contextlib import ExitStack

import numpy as np
import pytest
import torch

from kneeml.errors import KneemlError
from kneeml.training.ranks import cluster_for
from kneeml.workspace.params.base import Scale
from tests.end_to_end.shell import free_port, started
from tests.training import ranks

JOB = {"SLURM_NTASKS": "2", "SLURM_JOB_NAME": "train", "SLURM_NODEID": "0"}
TASKS = [JOB | {"SLURM_PROCID": rank, "SLURM_LOCALID": rank} for rank in "01"]
NODE = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
LAUNCHES = {
    "one machine": (2, 1, [{}]),
    "two nodes": (1, 2, [NODE | {"NODE_RANK": node} for node in "01"]),
    "a SLURM job's script": (2, 1, TASKS[:1]),
    "srun": (2, 1, [task | {"SLURM_STEP_NUM_TASKS": "2"} for task in TASKS]),
}


@pytest.mark.parametrize("launch", LAUNCHES)
@pytest.mark.slow
def test_two_ranks_match_one_process(tmp_path, launch):
    devices, nodes, environments = LAUNCHES[launch]
    arrays = np.random.default_rng(0).integers(256, size=(37, 64, 64), dtype=np.uint8)
    np.save(tmp_path / "arrays.npy", arrays)
    port = {"MASTER_PORT": str(free_port())} if len(environments) > 1 else {}
    command = [sys.executable, ranks.__file__, tmp_path, devices, nodes]
    with ExitStack() as stack:
        processes = [
            stack.enter_context(started(tmp_path, *command, **port, **environment))
            for environment in environments
        ]
        gradients, history, _ = ranks.train(tmp_path)
        assert [process.wait(300) for process in processes] == [0] * len(processes)
    shared_gradients, shared_history, addresses = torch.load(tmp_path / "result.pt")
    assert gradients.abs().max() > 0.01
    assert torch.allclose(shared_gradients, gradients, atol=1e-6)
    for shared, alone in zip(shared_history, history, strict=True):
        assert shared == pytest.approx(alone, abs=1e-4)
    if nodes == 1:
        # The rendezvous store, and gloo.
        assert len(addresses) >= 2
        assert set(addresses) == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("scale", "environment", "message"),
    [
        (Scale(devices=4), JOB | {"SLURM_STEP_NUM_TASKS": "2"}, "4 ranks, and srun started 2"),
        (Scale(devices=2), JOB | {"SLURM_STEP_NUM_TASKS": "2", "SLURM_NNODES": "2"}, "--nodes=1"),
        (Scale(nodes=2), JOB, "Give each MASTER_ADDR"),
        (Scale(nodes=2), {}, "Give each MASTER_ADDR"),
    ],
)
def test_ranks_that_would_wait_for_ever_are_refused(scale, environment, message, monkeypatch):
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(KneemlError, match=message):
        cluster_for(scale)
