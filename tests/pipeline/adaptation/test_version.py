"""The package that an outcome becomes, with a network that reads rows' means."""

import numpy as np
import pandas as pd
import pytest
import torch

from kneeml.data.arrays import Arrays
from kneeml.data.readers.source import Source
from kneeml.data.trained_on import TrainedOn
from kneeml.evaluation.predictions import Predictions
from kneeml.pipeline.adaptation.adapt import write_adapted
from kneeml.pipeline.adaptation.local import Local
from kneeml.pipeline.adaptation.outcome import HEAD, Outcome
from kneeml.prediction.packages import load_predictor, settings_of
from kneeml.prediction.reference import Reference
from kneeml.registry.packaging.bundling import make_bundle
from kneeml.runtime.bundle import BUNDLE
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.settings import CalibratedTarget, Settings
from kneeml.workspace.key import require_key

COUNT = 100


class Rows(torch.nn.Module):
    outputs = ("logits",)

    def __init__(self, first_row=0.0):
        """int8 rounds the other rows' weights to nothing beside a large one for the first."""
        super().__init__()
        weight = torch.tensor([first_row, *[1.0] * 31])
        self.weight = torch.nn.Parameter(torch.stack([-weight, weight], dim=1))

    def forward(self, images):
        return ((images.float().mean(dim=2) / 100 - 1) @ self.weight - torch.tensor([0, 6]),)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Cases, their arrays, and by its precision a model that was made of them."""
    folder, rows = tmp_path_factory.mktemp("site"), np.arange(COUNT)
    pixels = np.random.default_rng(0).integers(90, 110, (COUNT, 32, 32))
    pixels[1::2] += 10
    pixels[:, 0] = 100
    np.save(folder / "arrays.npy", pixels.astype(np.uint8))
    arrays, names = Arrays(folder / "arrays.npy"), rows.astype(str)
    cases = pd.DataFrame({"row": rows, "truth": rows % 2, "person": names, "digest": names})
    classes, unfitted = {"KL-0": [0], "KL-2": [2]}, Calibration(1.0, [], None)
    settings = Settings(
        "xray", [CalibratedTarget("grade", classes, calibration=unfitted)], {"size": 32}, False
    )
    for precision in ("fp32", "int8"):
        (bundle := folder / precision / BUNDLE).mkdir(parents=True)
        TrainedOn().save(bundle)
        make_bundle(bundle, settings, [Rows()], arrays, cases, cases, try_int8=precision == "int8")
    return cases, arrays, folder


@pytest.mark.parametrize(
    ("before", "network", "count", "after"),
    [
        ("int8", Rows(0.5), 100, "int8"),
        ("int8", Rows(1000.0), 100, "fp32"),
        ("int8", Rows(0.5), 99, "fp32"),
        ("int8", None, 30, "int8"),
        ("fp32", Rows(0.5), 100, "fp32"),
    ],
)
def test_int8_stays_where_it_is_shown_to_keep_the_answers(
    workspace, site, tmp_path, before, network, count, after
):
    cases, arrays, calibration = site[0][:count], site[1], Calibration(1.0, [0, 3], 0.5)
    held_out = Predictions.decided(cases, ["KL-0", "KL-2"], np.full((count, 2), 0.5), calibration)
    outcome = Outcome(HEAD, calibration, held_out, {HEAD: held_out}, None, network)
    start, y_prob, source = site[2] / before, held_out.y_prob, Source("table", cases.copy())
    local = Local(
        start, settings_of(start), cases, cases, arrays, np.log(y_prob), y_prob, source, []
    )
    package = write_adapted(local, outcome, tmp_path, require_key(workspace))

    predictor, reference = load_predictor(package), Reference.load(package)
    assert (predictor.settings.precision, predictor.settings.target.calibration) == (
        after,
        calibration,
    )
    assert (package / BUNDLE / "int8.onnx").exists() == (after == "int8")
    logits = np.array([predictor.run(arrays[row])["logits"] for row in cases["row"]])
    served = calibration.probabilities(logits)[:, 1]
    assert list(reference.probabilities.values()) == pytest.approx(served, abs=1e-4)
    assert list(reference.held_out.values()) == [[0.5, 0.5]] * count
    assert (reference.measured["cases"], reference.measured["auc"]) == (count, 0.5)
