"""Which validation cases earn `confident`, with a network that reads an image's mean."""

import numpy as np
import pandas as pd
import pytest
import torch

from kneeml.data.arrays import Arrays
from kneeml.packaging.bundling import write_bundle
from kneeml.runtime.bundle import Bundle
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.settings import Settings

COUNT = 80


class Brightness(torch.nn.Module):
    outputs = ("logits",)

    def forward(self, images):
        mean = images.float().mean(dim=(1, 2)) / 10 - 12
        return (torch.stack([-mean, mean], dim=1),)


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
def test_only_real_blind_and_unseen_cases_earn_it(tmp_path, phantom, unseen, blind, earning):
    rows, random = np.arange(COUNT), np.random.default_rng(0)
    pixels = random.integers(0, 40, (COUNT, 32, 32)) + 90 + 20 * (rows % 2)[:, None, None]
    np.save(tmp_path / "arrays.npy", pixels.astype(np.uint8))
    val = pd.DataFrame({"row": rows, "truth": rows % 2, "person": rows.astype(str)})
    val = val.assign(digest=val["person"], extra_blind=np.where(rows < blind, "yes", "no"))
    is_unseen = None if unseen is None else pd.Series(rows >= COUNT - unseen)
    classes, unfitted = {"KL-0": [0], "KL-2": [2]}, Calibration(1.0, [], None)
    settings = Settings("xray", "grade", classes, {"size": 32}, unfitted, phantom)
    (folder := tmp_path / "bundle").mkdir()
    arrays = Arrays(tmp_path / "arrays.npy")
    write_bundle(folder, Brightness().eval(), settings, arrays, val, val, is_unseen)

    stored = Bundle.load(folder).settings
    assert (stored.confidence and stored.confidence.cases) == earning
    assert stored.confidence_note().startswith("Confident means" if earning else "No answer is")
