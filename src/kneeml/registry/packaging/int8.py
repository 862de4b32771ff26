"""An int8 form of a network, and whether it may stand in for the fp32 one."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import quantization

from kneeml.evaluation.calibration import Calibrated
from kneeml.evaluation.intervals import Floats
from kneeml.evaluation.metrics import auc

MAX_AUC_CHANGE, MIN_AGREEMENT = 0.003, 0.99
MIN_CASES = 100
"""Fewer cannot show that 99% agree."""
# With 7-bit weights, processors that lack VNNI do not overflow, and so give the same answers.
_WEIGHTS = {"per_channel": True, "reduce_range": True}


def quantise(source: Path, target: Path, examples: Iterable[NDArray[np.uint8]]) -> None:
    """A transformer's ranges are found for each case as it runs, and a CNN's from the examples."""
    model, weights = onnx.load(source), Counter[str]()
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in model.graph.initializer}
    for node in model.graph.node:
        weights[node.op_type] += sum(sizes.get(name, 0) for name in node.input)
    # The quantiser infers shapes again, and trips over the exporter's.
    del model.graph.value_info[:]
    logging.disable(logging.WARNING)
    try:
        if weights["MatMul"] > weights["Conv"]:
            quantization.quantize_dynamic(model, target, ["MatMul"], **_WEIGHTS)
        else:
            quantization.quantize_static(
                model,
                target,
                _Examples(examples),
                quantization.QuantFormat.QOperator,
                ["Conv", "Relu", "MaxPool"],
                activation_type=quantization.QuantType.QUInt8,
                **_WEIGHTS,
            )
    finally:
        logging.disable(logging.NOTSET)


def as_served(exact: Sequence[Calibrated], quick: Sequence[Floats]) -> list[Calibrated]:
    """From int8's logits to a package's answers, by target. A close call for any goes to fp32."""
    pairs = list(zip(exact, quick, strict=True))
    close = np.any([one.calibration.is_close(logits) for one, logits in pairs], axis=0)
    return [one.applied_to(np.where(close[:, None], one.logits, logits)) for one, logits in pairs]


def judge(truth: NDArray[np.int64], exact: Calibrated, quick: Calibrated) -> tuple[bool, str]:
    """Whether int8 keeps the answers, and the figures. A negative `truth` is not given."""
    exact, quick = (one.applied_to(one.logits[truth >= 0]) for one in (exact, quick))
    truth = truth[truth >= 0]
    once = np.ones((1, len(truth)))
    (change,) = auc(truth, quick.scores, once) - auc(truth, exact.scores, once)
    agreeing = int((quick.called == exact.called).sum())
    return (
        bool(abs(change) <= MAX_AUC_CHANGE and agreeing >= MIN_AGREEMENT * len(truth)),
        f"int8 changes the validation AUC by {change:+.4f} and keeps {agreeing} of {len(truth)} "
        f"decisions. It needs to stay within {MAX_AUC_CHANGE} and keep {MIN_AGREEMENT:.0%}",
    )


class _Examples:
    def __init__(self, arrays: Iterable[NDArray[np.uint8]]) -> None:
        self.inputs = ({"images": np.array(array[None])} for array in arrays)

    def get_next(self) -> dict[str, NDArray[np.uint8]] | None:
        return next(self.inputs, None)
