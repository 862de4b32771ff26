"""One file of half-precision weights that serves both ONNX Runtime and torch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.torch import save_file
from torch import Tensor, nn

from kneeml.training.weights import WEIGHTS_FILE

LEAST_SHARED = 4096
"""Smaller tensors stay in the ONNX file, and in full precision."""


def round_to_half(module: nn.Module) -> None:
    """Before the export, so that all that is measured comes from the weights that are stored."""
    module.load_state_dict(_halved(module))


def share_weights(module: nn.Module, network: Path) -> None:
    """Save the rounded weights beside the network, and point its large tensors into that file."""
    save_file(state := _halved(module), file := network.with_name(WEIGHTS_FILE))
    places = _places(file)
    halves = {key: value.numpy() for key, value in state.items() if value.numel() >= LEAST_SHARED}

    model, nodes = onnx.load(network), []
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        for key, half in halves.items():
            if widening := _widening(tensor.name, half, values):
                nodes += widening
                tensor.CopyFrom(_external(f"{tensor.name}.half", half.shape, *places[key]))
                break
    nodes += model.graph.node
    rest = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    del model.graph.node[:]
    model.graph.node.extend(rest)
    network.write_bytes(model.SerializeToString())


def _halved(module: nn.Module) -> dict[str, Tensor]:
    return {
        key: (value.half() if value.numel() >= LEAST_SHARED else value).contiguous()
        for key, value in module.state_dict().items()
    }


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


def _widening(name: str, half: NDArray[Any], values: NDArray[Any]) -> list[onnx.NodeProto]:
    """The steps from NAME.half to these values, if any lead there. They run once, on loading."""
    if values.shape not in (half.shape, half.T.shape):
        return []
    wide = half.astype(np.float32)
    cast = helper.make_node("Cast", [f"{name}.half"], [f"{name}.wide"], to=TensorProto.FLOAT)
    # The exporter transposes the weights of linear layers,
    if np.array_equal(wide.T, values):
        return [cast, helper.make_node("Transpose", [f"{name}.wide"], [name])]
    if values.shape != half.shape:
        return []
    # and folds a batch norm into each filter of the convolution before it.
    within = tuple(range(1, wide.ndim))
    squares = (wide.astype(float) ** 2).sum(within, keepdims=True).clip(1e-30)
    gains = np.float32((wide.astype(float) * values).sum(within, keepdims=True) / squares)
    if not np.allclose(wide * gains, values, rtol=1e-5, atol=1e-9):
        return []
    constant = helper.make_node(
        "Constant", [], [f"{name}.gains"], value=numpy_helper.from_array(np.asarray(gains))
    )
    return [cast, constant, helper.make_node("Mul", [f"{name}.wide", f"{name}.gains"], [name])]
