"""The starter's settings with a network of one layer, for where the grades need not be right."""

import shutil
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from kneeml.prediction.packages import STARTER, settings_of
from kneeml.runtime.bundle import BUNDLE, Bundle
from kneeml.runtime.settings import NETWORK_FILE

_FOLDER = TemporaryDirectory()
_NETWORK = """
<ir_version: 8, opset_import: ["": 17]>
tiny (uint8[n, 224, 224] images) => (float[n, 5] logits) {
    grey = Cast<to = 1>(images)
    rows = ReduceMean<axes = [2], keepdims = 0>(grey)
    logits = MatMul(rows, weights)
}
"""


@cache
def tiny_model():
    (folder := Path(_FOLDER.name) / BUNDLE).mkdir(parents=True)
    network = onnx.parser.parse_model(_NETWORK)
    weights = np.random.default_rng(0).normal(0, 5e-4, (224, 5)).astype(np.float32)
    network.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    onnx.save(network, folder / NETWORK_FILE)
    shutil.copy(STARTER / BUNDLE / "reference.json", folder)
    Bundle.seal(folder, settings_of(STARTER))
    return Path(_FOLDER.name)
