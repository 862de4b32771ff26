"""From a torch module to one ONNX file."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
import torch.fx.config
from onnxruntime import InferenceSession
from torch import Tensor, nn

from kneeml.errors import KneemlError

TOLERANCE = 1e-3


def export_onnx(module: nn.Module, example: Tensor, outputs: Sequence[str], path: Path) -> None:
    """Export with input `images` of any batch size. The example needs two cases or more."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    torch.fx.config.do_not_emit_stack_traces = True  # They take a tenth of the time.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            module.eval(),
            (example,),
            input_names=["images"],
            output_names=list(outputs),
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes each node's origin, which can hold this machine's paths.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    onnx.save(model, path)


def check_agreement(module: nn.Module, session: InferenceSession, inputs: Tensor) -> None:
    """Each output of the export, on a batch and on one case alone, must be torch's."""
    for batch in (inputs, inputs[:1]):
        with torch.no_grad():
            expected = module(batch)
        for wanted, got in zip(expected, session.run(None, {"images": batch.numpy()}), strict=True):
            if not torch.allclose(torch.tensor(got), wanted, rtol=TOLERANCE, atol=TOLERANCE):
                raise KneemlError(
                    "The ONNX export disagrees with torch, so it is not packaged. "
                    "Choose another backbone in params.yaml."
                )
