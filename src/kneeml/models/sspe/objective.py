"""One training step of the method: augment, embed, shuffle, exchange, hybrid loss."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kneeml.models.augment import augment
from kneeml.models.image_encoder import ImageEncoder
from kneeml.models.layers import loss_where_given
from kneeml.models.objective import MAX_SITES, Groups, Objective
from kneeml.models.sspe.augment import augment_films, random_mirror
from kneeml.models.sspe.backbone import create_vit, create_vit_on
from kneeml.models.sspe.baselines import Cnn, Siamese
from kneeml.models.sspe.exchange import classify_exchanged
from kneeml.models.sspe.further import exchanged_labels, mirrored_labels, split_logits
from kneeml.models.sspe.head import THRESHOLD_SCALE, adjacent_logits
from kneeml.models.sspe.loss import consistency_loss, hybrid_loss, ordinal_targets
from kneeml.models.sspe.network import SspeVit
from kneeml.models.sspe.regions import region_slices
from kneeml.workspace.params.xray import GRADES, Recipe, Xray


class Grading(Objective):
    def __init__(self, network: SspeVit | Cnn | Siamese, recipe: Recipe, groups: Groups) -> None:
        super().__init__()
        self.network, self.recipe, self.groups = network, recipe, groups
        self.also = list(getattr(network, "also", ()))
        self.outputs = ("logits", *(f"logits_{name}" for name in self.also))
        if recipe.network.severity:
            grades = GRADES if recipe.all_grades else len(groups)
            self.site_thresholds = nn.Parameter(torch.zeros(MAX_SITES, grades - 1))

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits, *further = split_logits(self.network(inputs), self.also)
        return self.to_classes(logits), *further

    def to_classes(self, logits: Tensor) -> Tensor:
        """From a logit per grade: each class's probability, given that the grade is in a class."""
        if not self.recipe.all_grades:
            return logits
        return torch.stack([logits[:, group].logsumexp(dim=1) for group in self.groups], 1)

    def loss(self, inputs: Tensor, labels: Tensor, *guides: Tensor) -> Tensor:
        """`guides` are each knee's site, and then the teachers' probabilities, if there are any."""
        recipe, network, names = self.recipe, self.network, self.also
        views = 2 if recipe.loss.consistency else 1
        films, is_mirrored = random_mirror(
            inputs[:, None], recipe.augment.mirror, recipe.exchange.candidates > 0
        )
        images = augment(augment_films(films, recipe.augment, views), recipe.augment)[:, 0]
        labels, is_mirrored, *guided = (
            torch.cat([part] * views) for part in (labels, is_mirrored, *guides)
        )
        if names:
            labels, oarsi = labels[:, 0], mirrored_labels(labels[:, 1:], names, is_mirrored)
        shift = self._site_shift(guided[0]) if guides and recipe.network.severity else None

        if isinstance(network, SspeVit):
            tokens = network.tokenise(images)
            batch, drawn = classify_exchanged(
                network, tokens, labels, recipe.exchange, self.fixed_shapes
            )
            logits, *further = split_logits(batch.logits, names)
            shifted = logits if shift is None else logits + shift[drawn.target]
            loss, weight = hybrid_loss(batch._replace(logits=shifted), recipe.loss), batch.weight
            if names:
                regions = recipe.network.key_regions
                donors = dict(zip(regions, (drawn.first, drawn.second), strict=False))
                oarsi = exchanged_labels(oarsi, names, donors, drawn.target)
            if views > 1 or len(guides) > 1:
                logits = split_logits(network.classify(*tokens), names)[0]
        else:
            logits, *further = split_logits(network(images), names)
            targets = ordinal_targets(labels, logits.shape[1], recipe.loss)
            loss = cross_entropy(logits if shift is None else logits + shift, targets)
            weight = torch.full_like(labels, 1 / len(labels), dtype=torch.float)
        if len(guides) > 1:
            taught = cross_entropy(self.to_classes(logits.float()), guided[1])
            loss = loss.lerp(taught, recipe.distill.weight)
        if views > 1:
            loss = loss + recipe.loss.consistency * consistency_loss(*logits.chunk(2))
        for column, scores in enumerate(further):
            loss = loss + (loss_where_given(scores, oarsi[:, column]) * weight).sum() / len(further)
        return loss

    def _site_shift(self, sites: Tensor) -> Tensor:
        """What each site's own thresholds add to the logits. The first site has the network's."""
        thresholds = nn.functional.embedding(sites, self.site_thresholds, padding_idx=0)
        return adjacent_logits(-THRESHOLD_SCALE * thresholds)

    def depth(self, parameter: str) -> int:
        # On a stem, the whole ViT is new.
        has_stem = isinstance(self.network, SspeVit) and self.network.encoder is not None
        new = ("site_thresholds", "network.head.", "network.also.", "network.bias.")
        if parameter.startswith((*new, *["network.vit."] * has_stem)):
            return 0
        if has_stem or not isinstance(self.network, SspeVit) or ".vit.norm." in parameter:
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


def create_objective(
    params: Xray, groups: Groups, pretrained: bool = True, also: Sequence[str] = ()
) -> Grading:
    chosen, size = params.recipe.network, params.preprocess.size
    weights = chosen.weights if pretrained else None
    outputs = GRADES if params.recipe.all_grades else len(groups)
    network: SspeVit | Cnn | Siamese
    if chosen.kind == "siamese":
        network = Siamese(chosen, size, outputs, also)
    elif chosen.kind == "cnn":
        network = Cnn(ImageEncoder(chosen.backbone, weights, size), chosen, size, outputs, also)
    elif chosen.stem:
        stem = ImageEncoder(chosen.stem, weights, size)
        network = SspeVit(create_vit_on(stem, chosen, size), chosen, outputs, stem, size, also)
    else:
        network = SspeVit(create_vit(chosen.backbone, weights, size), chosen, outputs, also=also)
    return Grading(network, params.recipe, groups)
