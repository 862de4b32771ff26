"""The multi-view network: one encoder shared by all views, and a fusion head."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor, nn

from kneeml.models.augment import augment
from kneeml.models.fusion.encoders import create_encoder
from kneeml.models.fusion.head import FusionHead
from kneeml.models.layers import loss_where_given, standardise
from kneeml.models.objective import Groups, Objective
from kneeml.runtime.mri.geometry import plane_of
from kneeml.workspace.params.mri import Mri

# The axis of a (batch, slices, rows, columns) view that runs from right to left.
MIRROR_AXES = {"axial": [3], "coronal": [3], "sagittal": [1], None: []}
HEAT_BLUR = 0.04
"""A deviation, as a share of a slice's width."""


class MultiView(Objective):
    """Takes exams of shape (batch, views, slices, height, width). A missing view is all zeros.

    Each of the further labels in `also` has a head of its own, and so weighs the views itself.
    """

    def __init__(self, params: Mri, classes: int, pretrained: bool, also: Sequence[str]) -> None:
        super().__init__()
        self.views, self.recipe = params.preprocess.views, params.recipe
        weights = [f"weight_{view}" for view in self.views]
        self.outputs = ("logits", *(f"logits_{label}" for label in also), *weights)
        network = params.recipe.network
        self.encoder, features = create_encoder(network, params.preprocess.size, pretrained)
        head = partial(FusionHead, network.fusion, len(self.views), features)
        self.head, self.also = head(classes), nn.ModuleDict({label: head(2) for label in also})
        self.tap = nn.Identity()

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        volumes, present = self.tap(standardise(inputs.flatten(0, 1))), _present(inputs)
        features = self.encoder(volumes).unflatten(0, (-1, len(self.views)))
        logits, weights = self.head(features, present)
        further = [head(features, present)[0] for head in self.also.values()]
        return logits, *further, *weights.unbind(dim=1)

    def loss(self, inputs: Tensor, labels: Tensor, *guides: Tensor) -> Tensor:
        present = drop_views(_present(inputs), self.recipe.augment.drop_view)
        if self.recipe.augment.mirror:
            chosen = torch.rand(len(inputs), 1, 1, 1, 1, device=inputs.device) < 0.5
            inputs = torch.where(chosen, mirror(inputs, self.views), inputs)
        features = self._encode_present(inputs, present)
        heads: list[Any] = [self.head, *self.also.values()]
        losses = []
        for head, targets in zip(heads, labels.reshape(len(inputs), -1).T, strict=True):
            losses.append(loss_where_given(head(features, present)[0], targets).mean())
            if head.kind == "logistic":
                by_view = torch.where(present, targets[:, None], -1).flatten()
                of_all = loss_where_given(head.classifier(features).flatten(0, 1), by_view).mean()
                losses.append(of_all / present.float().mean())
        return torch.stack(losses).sum() / len(heads)

    def _encode_present(self, inputs: Tensor, present: Tensor) -> Tensor:
        """All views in one batch, and no blank one: batch norm must see what evaluation sees."""

        def encode(volumes: Tensor) -> Tensor:
            features: Tensor = self.encoder(standardise(augment(volumes, self.recipe.augment)))
            return features

        if not self.fixed_shapes:
            encoded = encode(inputs[present])
            return encoded.new_zeros(*present.shape, encoded.shape[1]).index_put(
                (present,), encoded
            )
        # Another view of the exam stands in for a missing one, and its features are not used.
        exams, views = (torch.arange(count, device=inputs.device) for count in present.shape)
        taken = torch.where(present, views, present.float().argmax(dim=1, keepdim=True))
        encoded = encode(inputs[exams[:, None], taken].flatten(0, 1))
        return encoded.reshape(*present.shape, -1) * present[..., None]

    def depth(self, parameter: str) -> int:
        return 0 if parameter.startswith(("head.", "also.", "encoder.attention.")) else 1

    def taps(self) -> tuple[nn.Module, nn.Module]:
        return self.tap, self.head.classifier

    def heat(self, maps: Tensor, gradients: Tensor, shape: torch.Size) -> Tensor:
        """Gradient times input. Grad-CAM's maps are too coarse here, and lie slices off a tear."""
        blur = (0, 0, *[HEAT_BLUR * shape[-1]] * 2)
        return torch.tensor(gaussian_filter((gradients * maps).numpy(), blur)).relu().reshape(shape)


def mirror(exams: Tensor, views: Sequence[str]) -> Tensor:
    """The same exams of the other knee. A view whose name gives no plane stays as it is."""
    flipped = [exams[:, i].flip(MIRROR_AXES[plane_of(view)]) for i, view in enumerate(views)]
    return torch.stack(flipped, dim=1)


def drop_views(present: Tensor, chance: float) -> Tensor:
    kept = present & (torch.rand(present.shape, device=present.device) >= chance)
    return torch.where(kept.any(dim=1, keepdim=True), kept, present)


def _present(exams: Tensor) -> Tensor:
    return exams.flatten(2).float().amax(dim=2) > 0


def create_objective(
    params: Mri, groups: Groups, pretrained: bool = True, also: Sequence[str] = ()
) -> MultiView:
    return MultiView(params, len(groups), pretrained, also)
