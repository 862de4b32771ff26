"""The ordinal loss against a literal version."""

import numpy as np
import pytest
import torch
from scipy.special import log_softmax
from scipy.stats import norm

from kneeml.models.sspe.exchange import Exchanged
from kneeml.models.sspe.loss import hybrid_loss, ordinal_targets
from kneeml.models.sspe.objective import Grading
from kneeml.workspace.params.xray import Loss, Recipe

LABELS = torch.tensor([0, 2, 4, 3])
LOGITS = torch.tensor(np.random.default_rng(0).normal(size=(4, 5)), dtype=torch.float32)
LOGS = log_softmax(LOGITS.numpy(), axis=1)


def literal_targets(deviation):
    densities = np.array([norm.pdf(range(5), label, deviation) for label in LABELS.tolist()])
    return densities / densities.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("deviation", [0.01, 0.45, 2])
def test_a_soft_target_is_a_normal_curve_about_the_label(deviation):
    soft = ordinal_targets(LABELS, 5, Loss(spread=deviation))
    np.testing.assert_allclose(soft, literal_targets(deviation), atol=1e-6)


def test_without_a_spread_the_labels_stay():
    assert torch.equal(ordinal_targets(LABELS, 5, Loss()), LABELS)


@pytest.mark.parametrize("hybrid", [True, False])
def test_the_hybrid_loss_smooths_a_mixed_sequences_soft_target(hybrid):
    mixed, weights, expected = [True, False, True, False], [0.1, 0.2, 0.3, 0.4], 0
    for soft, logs, is_mixed, weight in zip(
        literal_targets(0.45), LOGS, mixed, weights, strict=True
    ):
        if hybrid and is_mixed:
            expected -= weight * 0.3 * (0.8 * soft + 0.2 / 5) @ logs
        else:
            expected -= weight * (0.7 if hybrid else 1) * soft @ logs
    batch = Exchanged(LOGITS, LABELS, torch.tensor(mixed), torch.tensor(weights))
    params = Loss(hybrid=hybrid, epsilon=0.2, alpha=0.3, spread=0.45)
    assert hybrid_loss(batch, params).item() == pytest.approx(expected, abs=1e-5)


def test_a_network_that_is_no_vit_learns_the_soft_targets_too():
    objective = Grading(lambda _: LOGITS, Recipe(loss=Loss(spread=0.45)), [[n] for n in range(5)])
    loss = objective.loss(torch.zeros(4, 8, 8, dtype=torch.uint8), LABELS)
    assert loss.item() == pytest.approx(-(literal_targets(0.45) * LOGS).sum() / 4, abs=1e-5)
