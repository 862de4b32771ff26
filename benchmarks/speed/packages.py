"""The packages that are served, by name."""

import shutil
from dataclasses import replace
from pathlib import Path

from benchmarks.speed.training import batch, objective, section
from kneeml.packaging.int8 import quantise
from kneeml.packaging.onnx_export import export_onnx
from kneeml.packaging.package import write_package
from kneeml.runtime.bundle import KNEE, compute_id
from kneeml.runtime.mri.prepare import shape
from kneeml.runtime.settings import ID_FILE, INT8_FILE, NETWORK_FILE, Settings
from kneeml.tracking.lookup import find_package


def champions(folder):
    settings = Settings.load((champion := find_package("knee-oa")) / KNEE)
    packages = {f"{settings.precision}, {settings.test_views} test views": champion}
    if settings.test_views > 1:
        packages[f"{settings.precision}, one view"] = shutil.copytree(champion, Path(folder, "one"))
        replace(settings, test_views=1).save(Path(folder, "one", KNEE))
        Path(folder, "one", KNEE, ID_FILE).write_text(compute_id(Path(folder, "one")))
    return packages


def untrained_fusions(folder):
    """Speed does not depend on the weights. The biases make no call a close one."""
    params, packages = section("paper", "mri"), {}
    network, preprocess = objective(params, "mri"), params.preprocess.model_dump()
    example = batch(2, *shape(preprocess))[0].cpu()
    (knee := Path(folder, "knee")).mkdir()
    export_onnx(network, example, network.outputs, knee / NETWORK_FILE)
    quantise(knee / NETWORK_FILE, knee / INT8_FILE, example[:1].numpy())
    for precision in ("int8", "fp32"):
        classes = {"no": [0], "yes": [1]}
        Settings("mri", "acl", classes, preprocess, 1, [0, 3], 0.5, False, 1, precision).save(knee)
        packages[precision] = Path(folder, precision)
        write_package(knee, packages[precision])
    return packages
