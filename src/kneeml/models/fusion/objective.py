"""The multi-view network: one encoder shared by all views, and a fusion head."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kneeml.models.augment import augment
from kneeml.models.fusion.encoders import create_encoder
from kneeml.models.fusion.head import FusionHead
from kneeml.models.layers import standardise
from kneeml.models.objective import Groups, Objective
from kneeml.params.mri import Mri
from kneeml.runtime.mri.geometry import plane_of

# The axis of a (batch, slices, rows, columns) view that runs from right to left.
MIRROR_AXES = {"axial": [3], "coronal": [3], "sagittal": [1], None: []}


class MultiView(Objective):
    """Takes exams of shape (batch, views, slices, height, width). A missing view is all zeros."""

    def __init__(self, params: Mri, classes: int, pretrained: bool) -> None:
        super().__init__()
        self.views, self.recipe = params.preprocess.views, params.recipe
        self.outputs = ("logits", *(f"weight_{view}" for view in self.views))
        network = params.recipe.network
        self.encoder, features = create_encoder(network, params.preprocess.size, pretrained)
        self.head = FusionHead(network.fusion, len(self.views), features, classes)

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        features = self.encoder(standardise(inputs.flatten(0, 1)))
        logits, weights = self.head(features.unflatten(0, (-1, len(self.views))), _present(inputs))
        return logits, *weights.unbind(dim=1)

    def loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        present = drop_views(_present(inputs), self.recipe.augment.drop_view)
        if self.recipe.augment.mirror:
            chosen = torch.rand(len(inputs), 1, 1, 1, 1, device=inputs.device) < 0.5
            inputs = torch.where(chosen, mirror(inputs, self.views), inputs)
        # All views in one batch, and no missing one: batch norm must see what evaluation sees.
        encoded = self.encoder(standardise(augment(inputs[present], self.recipe.augment)))
        features = encoded.new_zeros(*present.shape, encoded.shape[1])
        features[present] = encoded
        loss = cross_entropy(self.head(features, present)[0], labels)
        if self.head.kind == "logistic":
            own_labels = labels[:, None].expand_as(present)[present]
            loss = loss + cross_entropy(self.head.classifier(encoded), own_labels)
        return loss

    def depth(self, parameter: str) -> int:
        return 0 if parameter.startswith("head.") else 1

    def taps(self) -> tuple[nn.Module, nn.Module]:
        return self.encoder.tapped(), self.head.classifier

    def heat(self, maps: Tensor, gradients: Tensor, shape: torch.Size) -> Tensor:
        return self.encoder.heat(maps, gradients, shape[2:]).reshape(shape)


def mirror(exams: Tensor, views: list[str]) -> Tensor:
    """The same exams of the other knee. A view whose name gives no plane stays as it is."""
    flipped = [exams[:, i].flip(MIRROR_AXES[plane_of(view)]) for i, view in enumerate(views)]
    return torch.stack(flipped, dim=1)


def drop_views(present: Tensor, chance: float) -> Tensor:
    kept = present & (torch.rand(present.shape, device=present.device) >= chance)
    return torch.where(kept.any(dim=1, keepdim=True), kept, present)


def _present(exams: Tensor) -> Tensor:
    return exams.flatten(2).float().amax(dim=2) > 0


def create_objective(params: Mri, groups: Groups, pretrained: bool = True) -> MultiView:
    return MultiView(params, len(groups), pretrained)
