import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates

from kneeml.models.augment import augment
from kneeml.training.batches import EpochSampler
from kneeml.workspace.params.base import Augment


@given(st.lists(st.integers(0, 2), min_size=1, max_size=60))
def test_oversampling_keeps_every_case_and_evens_the_classes(labels):
    sampler = EpochSampler(np.array(labels), oversample=True, seed=0)
    drawn = list(sampler)
    assert len(drawn) == len(sampler)
    assert set(drawn) == set(range(len(labels)))
    assert set(Counter(labels[i] for i in drawn).values()) == {max(Counter(labels).values())}


def test_each_epoch_has_its_own_order():
    sampler = EpochSampler(np.arange(40) % 3, oversample=False, seed=0)
    first = list(sampler)
    assert first == list(sampler)
    sampler.set_epoch(1)
    assert first != list(sampler)
    assert sorted(sampler) == list(range(40))


@pytest.mark.parametrize("oversample", [False, True])
@pytest.mark.parametrize("share", [0.25, 0.3, 1.5])
def test_short_epochs_see_every_case_of_a_class_before_any_comes_again(share, oversample):
    labels = np.repeat([0, 1, 2], [30, 17, 6])
    sampler, drawn = EpochSampler(labels, oversample, 0, share), []
    for epoch in range(8):
        sampler.set_epoch(epoch)
        drawn += sampler
    assert len(drawn) == 8 * len(sampler)
    size = 90 if oversample else 53
    for one_round in (drawn[:size], drawn[size : 2 * size]):
        for label in range(3):
            members = list(np.flatnonzero(labels == label))
            assert sorted([i for i in one_round if labels[i] == label][: len(members)]) == members
    assert drawn[:size] != drawn[size : 2 * size]


def test_augmentation_matches_a_pixel_by_pixel_version():
    params, size = Augment(rotation=20.0, shift=0.1, zoom=0.2, intensity=0.4), 12
    stack = torch.randint(256, (1, 2, size, size), dtype=torch.uint8)
    torch.manual_seed(1)
    turn, zoom, dx, dy, gamma, contrast, brightness = (2 * torch.rand(7) - 1).tolist()
    torch.manual_seed(1)
    changed = augment(stack, params)

    angle, scale, middle = math.radians(20 * turn), 1 + 0.2 * zoom, (size - 1) / 2
    for plane, row, column in np.ndindex(2, size, size):
        x, y = column - middle, row - middle
        from_x = scale * (x * math.cos(angle) - y * math.sin(angle)) + 0.1 * dx * size + middle
        from_y = scale * (x * math.sin(angle) + y * math.cos(angle)) + 0.1 * dy * size + middle
        pixels = stack[0, plane].numpy() / 255
        value = map_coordinates(pixels, [[from_y], [from_x]], order=1, mode="nearest")[0]
        value = (value ** math.exp(0.4 * gamma) - 0.5) * (1 + 0.2 * contrast) + 0.5
        assert abs(changed[0, plane, row, column] - np.clip(value + 0.1 * brightness, 0, 1)) < 1e-4
