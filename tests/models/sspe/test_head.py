"""One severity score with thresholds, and the losses that stand beside the label's."""

import numpy as np
import pytest
import torch
from scipy.stats import wasserstein_distance
from torch import nn

from kneeml.models.sspe.head import SeverityHead
from kneeml.models.sspe.loss import consistency_loss
from kneeml.models.sspe.objective import Grading
from kneeml.workspace.params.xray import Recipe

GROUPS = [[0], [1], [2]]
STILL = {"rotation": 0.0, "shift": 0.0, "zoom": 0.0, "intensity": 0.0}


def test_each_grades_odds_against_the_one_below_are_severity_less_its_threshold():
    head = SeverityHead(1, 4)
    nn.init.constant_(head.severity.weight, 2.0)
    head.thresholds.data = torch.tensor([-0.3, 0.0, 0.1])
    probabilities = head(torch.tensor([[0.25]])).softmax(dim=1)[0].detach().numpy()
    assert np.log(probabilities[1:] / probabilities[:-1]) == pytest.approx([3.5, 0.5, -0.5])


def test_consistency_is_the_mean_earth_movers_distance():
    first, second = torch.randn(2, 6, 5, generator=torch.Generator().manual_seed(0))
    pairs = zip(first.softmax(dim=1), second.softmax(dim=1), strict=True)
    literal = np.mean([wasserstein_distance(range(5), range(5), *pair) for pair in pairs])
    assert consistency_loss(first, second).item() == pytest.approx(literal, abs=1e-5)


def test_the_loss_weighs_label_teachers_and_two_views():
    logits = torch.randn(4, 3, generator=torch.Generator().manual_seed(0))
    recipe = Recipe(loss={"consistency": 2.0}, distill={"weight": 0.75}, augment=STILL)
    taught = torch.tensor([[0.5, 0.3, 0.2], [0.0, 0.1, 0.9]])
    loss = Grading(lambda _: logits, recipe, GROUPS).loss(
        torch.zeros(2, 8, 8), torch.tensor([0, 2]), torch.zeros(2).long(), taught
    )
    logs = logits.log_softmax(dim=1)
    by_label = -(logs[0, 0] + logs[1, 2] + logs[2, 0] + logs[3, 2]) / 4
    by_teachers = -((taught * logs[:2]).sum() + (taught * logs[2:]).sum()) / 4
    expected = 0.25 * by_label + 0.75 * by_teachers + 2 * consistency_loss(logits[:2], logits[2:])
    assert loss.item() == pytest.approx(expected.item(), abs=1e-5)


def test_a_site_that_grades_higher_does_not_blur_the_other():
    torch.manual_seed(0)
    severity, sites = torch.rand(400), (torch.arange(400) % 2)
    labels = torch.bucketize(severity + 0.25 * sites, torch.tensor([0.4, 0.8]))
    images = (255 * severity)[:, None, None].expand(400, 2, 2)

    def accuracy(*guides):
        network = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(4, affine=False), SeverityHead(4, 3))
        objective = Grading(network, Recipe(network={"severity": True}, augment=STILL), GROUPS)
        optimiser = torch.optim.Adam(objective.parameters(), 0.03)
        for _ in range(150):
            optimiser.zero_grad()
            objective.loss(images, labels, *guides).backward()
            optimiser.step()
        return (objective(images)[0].argmax(dim=1) == labels)[sites == 0].float().mean()

    assert accuracy(sites) > 0.93
    assert accuracy() < 0.85
