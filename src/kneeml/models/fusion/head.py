"""From each view's features to one answer, and the weight that each view had in it."""

import torch
from torch import Tensor, nn

from kneeml.workspace.params.mri import Fusion


class FusionHead(nn.Module):
    def __init__(self, kind: Fusion, views: int, features: int, classes: int) -> None:
        super().__init__()
        self.kind = kind
        joined = views * features if kind.endswith("concat") else features
        self.classifier = _mlp(joined, features, classes)
        self.scorer = _mlp(features, features // 4, 1) if kind.startswith("weighted") else None
        if kind == "logistic":
            # It starts as a vote in which all views count alike.
            self.regression = nn.Linear(views * classes, classes)
            self.regression.weight.data = 2 * torch.eye(classes).repeat(1, views)
            nn.init.zeros_(self.regression.bias)

    def forward(self, features: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Logits and view weights, from (batch, views, features) and which views are there."""
        scores = (
            self.scorer(features)[..., 0] if self.scorer else torch.zeros_like(features[..., 0])
        )
        log_weights = scores.float().masked_fill(~present, -1e9).log_softmax(dim=1)
        weights = log_weights.exp()
        if self.kind.endswith("concat"):
            return self.classifier((features * weights[..., None]).flatten(1)), weights
        if self.kind == "max":
            return self.classifier(features.masked_fill(~present[..., None], -1e4).amax(1)), weights
        logs = self.classifier(features).float().log_softmax(dim=2)
        if self.kind == "logistic":
            # A missing view is undecided. The views learn by their own loss, as in MRNet.
            leaning = (logs.exp() - 1 / logs.shape[2]) * present[..., None]
            leaning = leaning.detach() if self.training else leaning
            return self.regression(leaning.flatten(1)), weights
        return (logs + log_weights[..., None]).logsumexp(dim=1), weights


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
