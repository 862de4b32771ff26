import sys
from contextlib import ExitStack

import numpy as np
import pytest
import torch

from tests.end_to_end.shell import free_port, started
from tests.training import ranks


@pytest.mark.parametrize(("devices", "nodes"), [(2, 1), (1, 2)])
@pytest.mark.slow
def test_two_ranks_match_one_process(tmp_path, devices, nodes):
    arrays = np.random.default_rng(0).integers(256, size=(37, 64, 64), dtype=np.uint8)
    np.save(tmp_path / "arrays.npy", arrays)
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    meeting["GLOO_SOCKET_IFNAME"] = "lo"
    command = [sys.executable, ranks.__file__, tmp_path, devices, nodes]
    with ExitStack() as stack:
        machines = [
            stack.enter_context(started(tmp_path, *command, NODE_RANK=str(node), **meeting))
            for node in range(nodes)
        ]
        gradients, history = ranks.train(tmp_path)
        assert [machine.wait(300) for machine in machines] == [0] * nodes
    shared_gradients, shared_history = torch.load(tmp_path / "result.pt")
    assert gradients.abs().max() > 0.01
    assert torch.allclose(shared_gradients, gradients, atol=1e-6)
    for shared, alone in zip(shared_history, history, strict=True):
        assert shared == pytest.approx(alone, abs=1e-4)
