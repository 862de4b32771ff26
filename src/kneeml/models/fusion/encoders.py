"""Networks that map volumes of shape (batch, slices, height, width) to one vector each."""

from torch import Tensor, nn

from kneeml.models.fusion.layers3d import channels_last, resnet10, vgg16
from kneeml.models.image_encoder import ImageEncoder
from kneeml.workspace.params.mri import Network


def create_encoder(params: Network, size: int, pretrained: bool) -> tuple["Volumes | Slices", int]:
    """The encoder, and the length of its vectors."""
    if layers := {"resnet10_3d": resnet10, "vgg16_3d": vgg16}.get(params.encoder):
        return Volumes(layers(params.width, params.norm)), 8 * params.width
    images = ImageEncoder(params.encoder, params.weights if pretrained else None, size)
    return Slices(images, attends=params.pooling == "attention"), images.features


class Volumes(nn.Module):
    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, volumes: Tensor) -> Tensor:
        maps: Tensor = self.layers(channels_last(volumes[..., None]))
        return maps.float().mean(dim=(2, 3, 4))


class Attention(nn.Module):
    """A mean over the slices, by learnt weights: gated attention (Ilse et al., ICML 2018)."""

    def __init__(self, features: int, hidden: int = 128) -> None:
        super().__init__()
        self.content, self.gate = nn.Linear(features, hidden), nn.Linear(features, hidden)
        self.score = nn.Linear(hidden, 1, bias=False)

    def forward(self, slices: Tensor) -> Tensor:
        scores: Tensor = self.score(self.content(slices).tanh() * self.gate(slices).sigmoid())
        return (scores.float().softmax(dim=1) * slices).sum(dim=1)


class Slices(nn.Module):
    """A 2D network on each slice, and then attention or each feature's maximum over the slices."""

    def __init__(self, images: ImageEncoder, attends: bool) -> None:
        super().__init__()
        self.images = images
        self.attention = Attention(images.features) if attends else None

    def forward(self, volumes: Tensor) -> Tensor:
        features: Tensor = self.images(volumes.flatten(0, 1))
        slices = features.reshape(-1, volumes.shape[1], features.shape[1])
        return slices.amax(dim=1) if self.attention is None else self.attention(slices)
