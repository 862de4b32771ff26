import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from kneeml.registry.packaging.onnx_export import export_onnx
from kneeml.runtime.sessions import open_session
from tools.compact import round_to_half, share_weights


def test_one_half_precision_file_serves_onnx_and_torch(tmp_path):
    torch.manual_seed(0)
    layers = [nn.Conv2d(100, 100, 3), nn.BatchNorm2d(100), nn.Flatten(1, 2)]
    network = nn.Sequential(*layers, nn.Linear(200, 300), nn.Linear(300, 200)).eval()
    network[1].running_var.uniform_(0.5, 2)
    round_to_half(network)
    inputs, path = torch.rand(2, 100, 3, 202), tmp_path / "network.onnx"
    export_onnx(network, inputs, ["logits"], path)
    whole = path.stat().st_size
    share_weights(network, path)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 0.55 * whole

    wanted, session = network(inputs).detach().numpy(), open_session(path)
    (found,) = session.run(None, {session.get_inputs()[0].name: inputs.numpy()})
    assert found == pytest.approx(wanted, abs=1e-5)
    network.load_state_dict(load_file(tmp_path / "weights.safetensors"))
    assert np.array_equal(network(inputs).detach().numpy(), wanted)
