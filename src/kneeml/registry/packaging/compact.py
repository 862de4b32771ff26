"""One file of half-precision weights that serves both ONNX Runtime and torch."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.torch import save_file
from torch import nn

from kneeml.training.weights import WEIGHTS_FILE

LEAST_SHARED = 4096
"""Smaller tensors stay in the ONNX file."""


def round_to_half(module: nn.Module) -> None:
    """Before the export, so that all that is measured comes from the weights that are stored."""
    for parameter in module.parameters():
        parameter.data = parameter.data.half().float()


def share_weights(module: nn.Module, network: Path) -> None:
    """Save the rounded weights beside the network, and point its large tensors into that file."""
    state = {key: value.half().contiguous() for key, value in module.state_dict().items()}
    save_file(state, file := network.with_name(WEIGHTS_FILE))
    places = _places(file)
    key_of = {value.numpy().tobytes(): key for key, value in state.items()}

    model, nodes = onnx.load(network), []
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype != np.float32 or values.size < LEAST_SHARED:
            continue
        # The exporter transposes the weights of linear layers.
        for is_transposed, form in enumerate([values, values.T]):
            if key := key_of.get(form.astype(np.float16).tobytes()):
                nodes += _widening(tensor.name, bool(is_transposed))
                tensor.CopyFrom(_external(f"{tensor.name}.half", form.shape, *places[key]))
                break
    nodes += model.graph.node
    rest = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del model.graph.node[:]
    model.graph.node.extend(rest)
    network.write_bytes(model.SerializeToString())


def _places(file: Path) -> dict[str, tuple[int, int]]:
    """Each tensor's offset and length in a safetensors file."""
    with file.open("rb") as opened:
        header = json.loads(opened.read(int.from_bytes(opened.read(8), "little")))
        start = opened.tell()
    spans = {key: entry["data_offsets"] for key, entry in header.items() if "dtype" in entry}
    return {key: (start + begin, end - begin) for key, (begin, end) in spans.items()}


def _external(name: str, shape: tuple[int, ...], offset: int, length: int) -> TensorProto:
    tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT16)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": WEIGHTS_FILE, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def _widening(name: str, is_transposed: bool) -> list[onnx.NodeProto]:
    """From NAME.half to NAME. ONNX Runtime does this once, when it loads the network."""
    if not is_transposed:
        return [helper.make_node("Cast", [f"{name}.half"], [name], to=TensorProto.FLOAT)]
    return [
        helper.make_node("Cast", [f"{name}.half"], [f"{name}.wide"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", [f"{name}.wide"], [name]),
    ]
