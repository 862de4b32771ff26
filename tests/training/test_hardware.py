import os

import pytest
import torch

from kneeml.doctor.machine import describe
from kneeml.doctor.samples import cases_for, objective_of
from kneeml.training import hardware, optimiser
from kneeml.training.timing import time_step
from kneeml.workspace.params.base import Train
from tests.training.test_fit import SECTION, run  # noqa: F401


@pytest.fixture
def unusable_card(monkeypatch):
    """It is counted, as NVML counts one, and the probe's kernel really fails."""

    def count():
        return int(os.environ["CUDA_VISIBLE_DEVICES"] != "-1")

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", count)
    monkeypatch.setattr(torch.cuda, "is_available", count)
    hardware.gpu_fault.cache_clear()
    hardware.gpu_count.cache_clear()
    yield
    hardware.gpu_fault.cache_clear()
    hardware.gpu_count.cache_clear()


@pytest.mark.usefixtures("unusable_card")
def test_a_card_that_runs_no_kernel_leaves_the_work_to_the_cpu(run, workspace, capsys):  # noqa: F811
    assert run(epochs=1).hardware.startswith("cpu")
    time_step(objective_of(SECTION), *cases_for(SECTION, 2), Train())
    findings = {finding.topic: finding.text for finding in describe(workspace)}
    assert "so the CPU is used" in findings["GPU"]
    assert "exit status" not in findings["GPU"]
    assert capsys.readouterr().err.count(findings["GPU"]) == 1


@pytest.mark.parametrize("asked", ["auto", "16-mixed"])
def test_fp16_gives_up_the_fused_optimiser_and_keeps_foreach(asked, monkeypatch):
    monkeypatch.setattr(hardware, "gpu_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda _: False)
    chosen = optimiser.create_optimiser(objective_of(SECTION), Train(precision=asked)).defaults
    # torch picks `foreach` only where both are None.
    assert (chosen["fused"], chosen["foreach"]) == (None, None)
