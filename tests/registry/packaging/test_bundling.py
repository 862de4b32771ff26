"""The maker of bundles, with a network that reads an image's mean."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from kneeml.data.arrays import Arrays
from kneeml.registry.packaging.bundling import make_bundle
from kneeml.registry.packaging.onnx_export import export_onnx
from kneeml.runtime.bundle import Bundle
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.settings import NETWORK_FILE, CalibratedTarget, Settings

COUNT = 80


class Brightness(torch.nn.Module):
    outputs = ("logits",)

    def __init__(self, middle=12):
        super().__init__()
        self.middle = middle

    def forward(self, images):
        mean = images.float().mean(dim=(1, 2)) / 10 - self.middle
        return (torch.stack([-mean, mean], dim=1),)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    file = tmp_path_factory.mktemp("network") / NETWORK_FILE
    export_onnx(Brightness(), torch.zeros(2, 32, 32, dtype=torch.uint8), ["logits"], file)
    return file


@pytest.mark.parametrize(
    ("phantom", "unseen", "blind", "earning"),
    [
        (False, 80, 80, 80),
        (False, 60, 70, 50),
        (False, 80, 20, None),
        (False, None, 80, None),
        (True, 80, 80, None),
    ],
)
def test_only_real_blind_and_unseen_cases_earn_it(
    network, tmp_path, phantom, unseen, blind, earning
):
    rows, random = np.arange(COUNT), np.random.default_rng(0)
    pixels = random.integers(0, 40, (COUNT, 32, 32)) + 90 + 20 * (rows % 2)[:, None, None]
    np.save(tmp_path / "arrays.npy", pixels.astype(np.uint8))
    val = pd.DataFrame({"row": rows, "truth": rows % 2, "person": rows.astype(str)})
    val = val.assign(digest=val["person"], extra_blind=np.where(rows < blind, "yes", "no"))
    is_unseen = None if unseen is None else pd.Series(rows >= COUNT - unseen)
    classes, unfitted = {"KL-0": [0], "KL-2": [2]}, Calibration(1.0, [], None)
    settings = Settings(
        "xray", [CalibratedTarget("grade", classes, calibration=unfitted)], {"size": 32}, phantom
    )
    (folder := tmp_path / "bundle").mkdir()
    arrays = Arrays(tmp_path / "arrays.npy")
    shutil.copy(network, folder)
    make_bundle(folder, settings, None, arrays, val, val, is_unseen=is_unseen)

    stored = Bundle.load(folder).settings
    assert (stored.confidence and stored.confidence.cases) == earning
    assert stored.confidence_note().startswith("Confident means" if earning else "No answer is")


def test_an_ensemble_keeps_its_calibration_and_averages_its_networks(tmp_path):
    np.save(tmp_path / "arrays.npy", np.full((2, 32, 32), 130, np.uint8))
    cases = pd.DataFrame({"row": [0, 1], "truth": [0, 1], "digest": ["a", "b"]})
    files = ["network-1.onnx", "network-2.onnx"]
    classes, calibration = {"KL-0": [0], "KL-2": [2]}, Calibration(2.0, [0, 1], 0.3)
    settings = Settings(
        "xray",
        [CalibratedTarget("grade", classes, calibration=calibration)],
        {"size": 32},
        False,
        networks=files,
    )
    (folder := tmp_path / "bundle").mkdir()
    networks, arrays = [Brightness(), Brightness(10)], Arrays(tmp_path / "arrays.npy")
    _, served = make_bundle(
        folder, settings, networks, arrays, cases, cases, held_out={"a": [0.9, 0.1]}
    )
    assert Bundle.load(folder).settings.target.calibration == calibration
    assert served.y_prob == pytest.approx(calibration.probabilities(np.array([[-2, 2]] * 2)))
