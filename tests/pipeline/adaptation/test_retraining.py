import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter

from kneeml.pipeline.adaptation.near_copies import COPIES, with_copies_joined
from kneeml.pipeline.adaptation.retraining import HEAD_PRIOR, fit_head


def test_a_new_head_minimises_the_literal_loss():
    random = np.random.default_rng(0)
    features, wanted = random.normal(3, 2, (40, 6)), np.eye(3)[np.arange(40) % 3]
    old = random.normal(size=(3, 6)), random.normal(size=3)
    weight, bias = (
        torch.tensor(part, requires_grad=True) for part in fit_head(features, wanted, *old)
    )
    inputs = torch.tensor(features)
    mean = inputs.mean(dim=0)
    added = weight - torch.tensor(old[0])
    at_the_mean = added @ mean + bias - torch.tensor(old[1])
    change = (added**2).sum() * ((inputs - mean) ** 2).sum(dim=1).mean() + (at_the_mean**2).sum()
    logs = (inputs @ weight.T + bias).log_softmax(dim=1)
    (change / HEAD_PRIOR**2 / 2 - (torch.tensor(wanted) * logs).sum()).backward()
    assert torch.cat([weight.grad.flatten(), bias.grad]).numpy() == pytest.approx(0, abs=0.05)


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
