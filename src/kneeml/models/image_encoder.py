"""Any timm model as a map from standardised grey images to vectors."""

from typing import Any

import torch
from torch import Tensor, nn

from kneeml.errors import KneemlError
from kneeml.models.attribution import grad_cam
from kneeml.models.pretrained import InputScaling, create_backbone, read_normalisation, read_weights


class ImageEncoder(nn.Module):
    def __init__(self, name: str, weights: str | None, size: int) -> None:
        super().__init__()
        state = read_weights(weights) if weights else None
        self.backbone: Any = create_backbone(
            name, state, read_normalisation(weights) if weights else {}
        )
        # Convolutions are much faster in this layout.
        self.backbone.to(memory_format=torch.channels_last)
        self.scaling = InputScaling(self.backbone)
        self.tap = nn.Identity()
        try:
            with torch.no_grad():
                self.features: int = self.eval()(torch.zeros(1, size, size)).shape[1]
        except (AssertionError, RuntimeError):
            raise KneemlError(
                f"params.yaml: {name} does not take images of {size} pixels. "
                "Set preprocess.size to the size that it was made for."
            ) from None
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.backbone.forward_head(self.maps(images))
        return features

    def maps(self, images: Tensor) -> Tensor:
        """The features before they are pooled."""
        maps: Tensor = self.tap(self.backbone.forward_features(self.scaling(images[:, None])))
        return maps

    def heat(self, maps: Tensor, gradients: Tensor) -> Tensor:
        return grad_cam(self._as_grid(maps), self._as_grid(gradients))

    def _as_grid(self, maps: Tensor) -> Tensor:
        if maps.ndim == 3:
            tokens = maps[:, getattr(self.backbone, "num_prefix_tokens", 0) :]
            return tokens.mT.reshape(len(maps), maps.shape[2], round(tokens.shape[1] ** 0.5), -1)
        channels_last = getattr(self.backbone, "output_fmt", "NCHW") == "NHWC"
        return maps.permute(0, 3, 1, 2) if channels_last else maps
