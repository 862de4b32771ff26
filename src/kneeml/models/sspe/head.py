"""From a knee's features to its logits."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from kneeml.workspace.params.xray import Network

THRESHOLD_SCALE = 10
"""Thresholds have much further to move than weights do, at the same learning rate."""


class SeverityHead(nn.Module):
    """One score, and a threshold between each two grades: the adjacent-categories model.

    Readers who draw their lines elsewhere differ in the thresholds alone.
    """

    def __init__(self, features: int, grades: int) -> None:
        super().__init__()
        self.severity = nn.Linear(features, 1, bias=False)
        nn.init.zeros_(self.severity.weight)
        self.thresholds = nn.Parameter(
            (torch.arange(grades - 1) - grades / 2 + 1) / THRESHOLD_SCALE
        )

    def forward(self, features: Tensor) -> Tensor:
        return adjacent_logits(self.severity(features) - THRESHOLD_SCALE * self.thresholds)


def adjacent_logits(log_odds: Tensor) -> Tensor:
    """From the log-odds of each grade against the one below it."""
    return pad(log_odds, (1, 0)).cumsum(dim=1)


def create_head(params: Network, features: int, classes: int) -> nn.Linear | SeverityHead:
    if params.severity:
        return SeverityHead(features, classes)
    head = nn.Linear(features, classes)
    if params.kind == "vit":
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
    return head
