"""One training step of the method: augment, embed, shuffle, exchange, hybrid loss."""

import re

from torch import Tensor

from kneeml.params.xray import Recipe, Xray
from kneeml.training.augment import augment
from kneeml.training.objective import Objective
from kneeml.xray.learning.backbone import create_vit
from kneeml.xray.learning.exchange import draw_sequences
from kneeml.xray.learning.loss import hybrid_loss
from kneeml.xray.learning.network import SspeVit


class SspeObjective(Objective):
    def __init__(self, network: SspeVit, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        return (self.network(inputs),)

    def loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        images = augment(inputs[:, None], self.recipe.augment)[:, 0]
        key, context = self.network.tokenise(images)
        sequences = draw_sequences(labels, self.recipe.exchange)
        in_first_region = self.network.key_region == self.recipe.network.key_regions[0]
        logits = self.network.classify(
            sequences.key_tokens(key, in_first_region), context.index_select(0, sequences.target)
        )
        losses = hybrid_loss(
            logits, sequences.labels(labels), sequences.mixed(labels), self.recipe.loss
        )
        return (losses * sequences.weight).sum() / len(labels)

    def depth(self, parameter: str) -> int:
        blocks = len(self.network.vit.blocks)
        if block := re.match(r"network\.vit\.blocks\.(\d+)", parameter):
            return blocks - int(block[1])
        if parameter.startswith("network.head."):
            return 0
        return 1 if parameter.startswith("network.vit.norm.") else blocks + 1


def create_objective(params: Xray, classes: int, pretrained: bool = True) -> SspeObjective:
    network = params.recipe.network
    weights = network.weights if pretrained else None
    vit = create_vit(network.backbone, weights, params.preprocess.size)
    return SspeObjective(SspeVit(vit, network, classes), params.recipe)
