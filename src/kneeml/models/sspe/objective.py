"""One training step of the method: augment, embed, shuffle, exchange, hybrid loss."""

import re

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kneeml.models.augment import augment
from kneeml.models.image_encoder import ImageEncoder
from kneeml.models.objective import Groups, Objective
from kneeml.models.sspe.augment import augment_films
from kneeml.models.sspe.backbone import create_vit
from kneeml.models.sspe.baselines import Cnn, Siamese
from kneeml.models.sspe.exchange import pass_exchanged
from kneeml.models.sspe.loss import hybrid_loss, ordinal_targets
from kneeml.models.sspe.network import SspeVit
from kneeml.models.sspe.regions import region_slices
from kneeml.workspace.params.xray import GRADES, Recipe, Xray


class Grading(Objective):
    def __init__(self, network: SspeVit | Cnn | Siamese, recipe: Recipe, groups: Groups) -> None:
        super().__init__()
        self.network, self.recipe, self.groups = network, recipe, groups

    def forward(self, inputs: Tensor) -> tuple[Tensor]:
        return (self.to_classes(self.network(inputs)),)

    def to_classes(self, logits: Tensor) -> Tensor:
        """From a logit per grade: each class's probability, given that the grade is in a class."""
        if not self.recipe.all_grades:
            return logits
        return torch.stack([logits[:, group].logsumexp(dim=1) for group in self.groups], 1)

    def loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        params, exchanges = self.recipe.augment, self.recipe.exchange.candidates > 0
        images = augment(augment_films(inputs[:, None], params, exchanges), params)[:, 0]
        if not isinstance(self.network, SspeVit):
            logits = self.network(images)
            return cross_entropy(logits, ordinal_targets(labels, logits.shape[1], self.recipe.loss))
        batch = pass_exchanged(
            self.network, images, labels, self.recipe.exchange, self.fixed_shapes
        )
        return hybrid_loss(batch, self.recipe.loss)

    def depth(self, parameter: str) -> int:
        if parameter.startswith(("network.head.", "network.bias.")):
            return 0
        if not isinstance(self.network, SspeVit) or parameter.startswith("network.vit.norm."):
            return 1
        block = re.match(r"network\.vit\.blocks\.(\d+)", parameter)
        return len(self.network.vit.blocks) - (int(block[1]) if block else -1)

    def taps(self) -> tuple[nn.Module, nn.Module]:
        return self.network.tapped(), self.network.head

    def heat(self, maps: Tensor, gradients: Tensor, shape: torch.Size) -> Tensor:
        return self.network.heat(maps, gradients, shape[-1])

    def key_area(self, shape: torch.Size) -> Tensor:
        area, params = torch.zeros(shape[1:], dtype=torch.bool), self.recipe.network
        for region in params.key_regions:
            area[region_slices(region, shape[-1], params.row_cuts, params.column_cuts)] = True
        return area


def create_objective(params: Xray, groups: Groups, pretrained: bool = True) -> Grading:
    chosen, size = params.recipe.network, params.preprocess.size
    weights = chosen.weights if pretrained else None
    outputs = GRADES if params.recipe.all_grades else len(groups)
    network: SspeVit | Cnn | Siamese
    if chosen.kind == "siamese":
        network = Siamese(chosen, size, outputs)
    elif chosen.kind == "cnn":
        network = Cnn(ImageEncoder(chosen.backbone, weights, size), outputs)
    else:
        network = SspeVit(create_vit(chosen.backbone, weights, size), chosen, outputs)
    return Grading(network, params.recipe, groups)
