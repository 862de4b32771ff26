from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter

from kneeml.data.arrays import Arrays
from kneeml.evaluation.calibration import Calibrated
from kneeml.models.sspe.head import adjacent_logits
from kneeml.pipeline.adaptation import retraining
from kneeml.pipeline.adaptation.near_copies import COPIES, with_copies_joined
from kneeml.pipeline.adaptation.retraining import HEAD_PRIOR, Retraining, fit_head
from tests.models.sspe.test_band_and_stem import severity_model


@pytest.mark.parametrize("is_severity", [False, True])
def test_a_new_head_minimises_the_literal_loss(is_severity):
    random = np.random.default_rng(0)
    features, wanted = random.normal(3, 2, (40, 6)), np.eye(3)[np.arange(40) % 3]
    old = random.normal(size=(1 if is_severity else 3, 6)), random.normal(size=3 - is_severity)
    weight, bias = (
        torch.tensor(part, requires_grad=True) for part in fit_head(features, wanted, *old)
    )
    inputs = torch.tensor(features)
    mean = inputs.mean(dim=0)
    added = weight - torch.tensor(old[0])
    at_the_mean = added @ mean + bias - torch.tensor(old[1])
    change = (added**2).sum() * ((inputs - mean) ** 2).sum(dim=1).mean() + (at_the_mean**2).sum()
    outputs = inputs @ weight.T + bias
    logs = (adjacent_logits(outputs) if is_severity else outputs).log_softmax(dim=1)
    (change / HEAD_PRIOR**2 / 2 - (torch.tensor(wanted) * logs).sum()).backward()
    assert torch.cat([weight.grad.flatten(), bias.grad]).numpy() == pytest.approx(0, abs=0.05)


@pytest.fixture
def site(tmp_path):
    """Twelve knees, whose grade is the width of a bright part, for a model with teachers."""
    truth, pixels = np.arange(12) % 3, np.random.default_rng(0).integers(99, size=(12, 128, 128))
    pixels += 150 * (np.arange(128) < 40 * truth[:, None, None])
    np.save(tmp_path / "arrays.npy", pixels.astype(np.uint8))
    local = SimpleNamespace(
        cases=pd.DataFrame({"truth": truth}),
        truth=truth,
        arrays=Arrays(tmp_path / "arrays.npy"),
        settings=SimpleNamespace(test_views=1),
    )
    torch.manual_seed(0)
    start = severity_model([[0], [1], [2]]).eval()
    start.recipe = start.recipe.changed({"distill.teachers": ["long gone"]})
    return Retraining(start, local, tmp_path), torch.tensor(pixels).float()


def test_the_new_severity_head_that_is_packaged_is_the_one_that_was_tried(site):
    ways, images = site
    tried, (before,) = ways.head_logits(np.ones(12, bool)), ways.start(images)
    assert ways.with_head()(images)[0].detach().numpy() == pytest.approx(tried, abs=1e-3)
    truth = torch.tensor(ways.labels)
    losses = [torch.nn.functional.cross_entropy(x, truth) for x in (torch.tensor(tried), before)]
    assert losses[0] < 0.8 * losses[1]


def test_fine_tuning_keeps_batch_norms_statistics(site, monkeypatch):
    monkeypatch.setattr(retraining, "PASSES", (2, 2))
    before, after = site[0].start.state_dict(), site[0].fine_tuned(np.ones(12, bool)).state_dict()
    changed = {key for key in before if not torch.equal(before[key], after[key])}
    assert {"network.head.thresholds", "network.encoder.backbone.bn1.weight"} <= changed
    assert {key for key in before if "running_" in key}.isdisjoint(changed)


def test_a_new_calibration_of_a_severity_head_finds_the_sites_thresholds():
    random, ours, theirs = np.random.default_rng(0), [-3.0, -1.0, 1.0], [-1.0, 0.5, 1.0]
    severity = random.normal(0, 2, (20_000, 1))
    logits, true = (adjacent_logits(torch.tensor(severity - t)) for t in (ours, theirs))
    labels = (true.numpy() + random.gumbel(size=true.shape)).argmax(axis=1)
    fitted = Calibrated.fit(logits.numpy(), labels).calibration
    assert ours - np.diff(fitted.biases) / fitted.scale == pytest.approx(theirs, abs=0.1)


def test_a_resaved_image_joins_its_twin_and_strangers_stay_apart():
    noise = np.random.default_rng(0).normal(size=(40, 224, 224))
    crops = list((128 + 120 * gaussian_filter(noise, (0, 1.5, 1.5))).clip(0, 255).astype(np.uint8))
    moved = Image.fromarray(np.roll(crops[3], (4, -2), (0, 1))).resize((160, 160))
    crops.append((255 * (np.array(moved.resize((224, 224))) / 255) ** 1.4).astype(np.uint8))
    people = [f"{number:02}" for number in range(41)]
    group = f"{COPIES}1"
    assert with_copies_joined(pd.Series(people), crops) == [
        *people[:3],
        group,
        *people[4:40],
        group,
    ]
