"""The CNNs that SSPE-ViT is compared with. They train by plain cross-entropy."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kneeml.models.attribution import enlarge, grad_cam
from kneeml.models.image_encoder import ImageEncoder
from kneeml.models.layers import conv_layers
from kneeml.models.sspe.band import heat_over_crop, rows_seen
from kneeml.models.sspe.energy import create_normalisation
from kneeml.models.sspe.further import FurtherHeads
from kneeml.models.sspe.head import create_head
from kneeml.models.sspe.regions import region_slices
from kneeml.workspace.params.xray import Network


class Cnn(nn.Module):
    def __init__(
        self, encoder: ImageEncoder, params: Network, size: int, outputs: int, also: Sequence[str]
    ) -> None:
        super().__init__()
        self.rows = rows_seen(params, size)
        self.normalise = create_normalisation(params, self.rows, size)
        self.encoder, self.head = encoder, create_head(params, encoder.features, outputs)
        self.also = FurtherHeads(also, encoder.features)

    def forward(self, images: Tensor) -> Tensor:
        features = self.encoder(self.normalise(images[:, self.rows]))
        return self.also.append_to(self.head(features), features)

    def tapped(self) -> nn.Module:
        return self.encoder.tap

    def heat(self, maps: Tensor, gradients: Tensor, size: int) -> Tensor:
        return heat_over_crop(self.encoder.heat(maps, gradients), self.rows, size)


class Siamese(nn.Module):
    """One small CNN for both key regions, the second mirrored, with their features concatenated."""

    def __init__(self, params: Network, size: int, outputs: int, also: Sequence[str]) -> None:
        super().__init__()
        self.normalise = create_normalisation(params, slice(0, size), size)
        self.regions = [
            region_slices(region, size, params.row_cuts, params.column_cuts)
            for region in params.key_regions
        ]
        self.shape = tuple(
            min(r[axis].stop - r[axis].start for r in self.regions) for axis in (0, 1)
        )
        layers = conv_layers((1, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1), (64, 128, 2))
        self.layers, self.head = nn.Sequential(*layers), create_head(params, 2 * 128, outputs)
        self.also = FurtherHeads(also, 2 * 128)

    def forward(self, images: Tensor) -> Tensor:
        images = self.normalise(images)
        first, second = (
            enlarge(images[:, rows, columns], self.shape) for rows, columns in self.regions
        )
        maps = self.layers(torch.stack([first, second.flip(2)], dim=1).flatten(0, 1)[:, None])
        features = maps.mean(dim=(2, 3)).reshape(-1, 2 * 128)
        return self.also.append_to(self.head(features), features)

    def tapped(self) -> nn.Module:
        return self.layers

    def heat(self, maps: Tensor, gradients: Tensor, size: int) -> Tensor:
        cam = grad_cam(maps, gradients)
        heat = cam.new_zeros(len(cam) // 2, size, size)
        for (rows, columns), part in zip(self.regions, [cam[::2], cam[1::2].flip(2)], strict=True):
            heat[:, rows, columns] = enlarge(part, heat[0, rows, columns].shape)
        return heat
