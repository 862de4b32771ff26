"""Packages of untrained networks, in both precisions. Speed does not depend on the weights."""

from pathlib import Path

import torch

from benchmarks.speed.training import batch, objective, section
from kneeml.registry.export import export_onnx
from kneeml.registry.int8 import quantise
from kneeml.registry.package import write_package
from kneeml.serving.settings import NETWORK_FILE, Settings
from kneeml.tasks import task_module


def untrained(preset, task, folder):
    params, packages = section(preset, task), {}
    network, preprocess = objective(params, task), params.preprocess.model_dump()
    for parameter in network.taps()[1].parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    example = batch(2, *task_module(task, "inference.prepare").shape(preprocess))[0].cpu()
    (knee := Path(folder, "knee")).mkdir()
    export_onnx(network, example, network.outputs, knee / NETWORK_FILE)
    for precision in ("fp32", "int8"):
        if precision == "int8":
            quantise(knee / NETWORK_FILE, knee / NETWORK_FILE, example[:1].numpy())
        classes = {"no": [0], "yes": [1]}
        Settings(task, "label", classes, preprocess, 1, [0, 0], 0.5, False, 1, precision).save(knee)
        write_package(knee, package := Path(folder, precision))
        packages[f"`{preset}` preset in {precision}"] = package
    return packages
