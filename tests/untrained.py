"""An MRI model with random weights, for where its answers need not be right."""

import torch

from kneeml.models.create import create_objective
from kneeml.registry.packaging.onnx_export import export_onnx
from kneeml.runtime.bundle import BUNDLE, Bundle
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.mri.prepare import shape
from kneeml.runtime.settings import NETWORK_FILE, CalibratedTarget, Settings
from kneeml.workspace.params.load import check_values
from kneeml.workspace.params.presets import preset_values


def write_mri_model(preset, package):
    section = check_values(preset_values(preset)).mri
    network, preprocess = (
        create_objective(section, [[0], [1]], False),
        section.preprocess.model_dump(),
    )
    (folder := package / BUNDLE).mkdir(parents=True)
    example = torch.ones(2, *shape(preprocess), dtype=torch.uint8)
    export_onnx(network, example, network.outputs, folder / NETWORK_FILE)
    classes, calibration = {"intact": [0], "tear": [1]}, Calibration(1, [0, 0], 0.5)
    Bundle.seal(
        folder,
        Settings(
            "mri", [CalibratedTarget("acl", classes, calibration=calibration)], preprocess, True
        ),
    )
    return package
