"""The packages that are served, by name."""

from pathlib import Path

from benchmarks.speed.training import batch
from kneeml.doctor.samples import objective_of, section_of
from kneeml.registry.packaging.int8 import quantise
from kneeml.registry.packaging.onnx_export import export_onnx
from kneeml.registry.packaging.package import write_package
from kneeml.runtime.bundle import Bundle
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.mri.prepare import shape
from kneeml.runtime.settings import NETWORK_FILE, CalibratedTarget, Settings, int8_file


def untrained_fusions(folder):
    """Speed does not depend on the weights. The biases make no call a close one."""
    params, packages = section_of("paper", "mri"), {}
    network, preprocess = objective_of(params), params.preprocess.model_dump()
    example = batch(2, *shape(preprocess))[0].cpu()
    (knee := Path(folder, "knee")).mkdir()
    export_onnx(network, example, network.outputs, knee / NETWORK_FILE)
    quantise(knee / NETWORK_FILE, knee / int8_file(NETWORK_FILE), example[:1].numpy())
    for precision in ("int8", "fp32"):
        classes, calibration = {"no": [0], "yes": [1]}, Calibration(1, [0, 3], 0.5)
        settings = Settings(
            "mri",
            [CalibratedTarget("acl", classes, calibration=calibration)],
            preprocess,
            False,
            1,
            precision,
        )
        packages[precision] = Path(folder, precision)
        write_package(Bundle.seal(knee, settings), packages[precision])
    return packages
