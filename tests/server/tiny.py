"""The starter's settings with a network of one layer, for where the grades need not be right."""

import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from kneeml.core.target import OARSI_TARGETS
from kneeml.prediction.packages import STARTER, settings_of
from kneeml.runtime.bundle import BUNDLE, Bundle
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.settings import NETWORK_FILE, CalibratedTarget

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
def tiny_model(*features, favours=None):
    """It also answers for these OARSI features. It always calls the grade that it `favours`."""
    package, settings = (
        Path(_FOLDER.name, "-".join([str(favours), *features])),
        settings_of(STARTER),
    )
    (folder := package / BUNDLE).mkdir(parents=True)
    network, random = onnx.parser.parse_model(_NETWORK), np.random.default_rng(0)
    graph, targets = network.graph, [settings.target]
    for name, classes in {"weights": 5, **dict.fromkeys(features, 4)}.items():
        weights = random.normal(0, 5e-4, (224, classes)).astype(np.float32)
        if favours is not None:
            weights[:, min(favours, classes - 1)] += 0.01
        graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    for name in features:
        graph.node.append(onnx.helper.make_node("MatMul", ["rows", name], [f"logits_{name}"]))
        graph.output.append(onnx.helper.make_tensor_value_info(f"logits_{name}", 1, ["n", 4]))
        classes, calibration = OARSI_TARGETS[name].classes, Calibration(1, [0] * 4, None)
        targets.append(CalibratedTarget(name, classes, calibration=calibration))
    onnx.save(network, folder / NETWORK_FILE)
    shutil.copy(STARTER / BUNDLE / "reference.json", folder)
    Bundle.seal(folder, replace(settings, targets=targets))
    return package
