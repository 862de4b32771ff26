"""Networks that map volumes of shape (batch, slices, height, width) to one vector each."""

from torch import Tensor, nn

from kneeml.models.attribution import enlarge, grad_cam
from kneeml.models.fusion.layers3d import channels_last, resnet10, vgg16
from kneeml.models.image_encoder import ImageEncoder
from kneeml.params.mri import Network


def create_encoder(params: Network, size: int, pretrained: bool) -> tuple["Volumes | Slices", int]:
    """The encoder, and the length of its vectors."""
    if layers := {"resnet10_3d": resnet10, "vgg16_3d": vgg16}.get(params.encoder):
        return Volumes(layers(params.width, params.norm)), 8 * params.width
    images = ImageEncoder(params.encoder, params.weights if pretrained else None, size)
    return Slices(images), images.features


class Volumes(nn.Module):
    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, volumes: Tensor) -> Tensor:
        maps: Tensor = self.layers(channels_last(volumes[..., None]))
        return maps.float().mean(dim=(2, 3, 4))

    def tapped(self) -> nn.Module:
        return self.layers

    def heat(self, maps: Tensor, gradients: Tensor, shape: tuple[int, ...]) -> Tensor:
        return enlarge(grad_cam(maps, gradients), shape)


class Slices(nn.Module):
    """A 2D network on each slice, and each feature's maximum over the slices."""

    def __init__(self, images: ImageEncoder) -> None:
        super().__init__()
        self.images = images

    def forward(self, volumes: Tensor) -> Tensor:
        features: Tensor = self.images(volumes.flatten(0, 1))
        return features.reshape(-1, volumes.shape[1], features.shape[1]).amax(dim=1)

    def tapped(self) -> nn.Module:
        return self.images.tap

    def heat(self, maps: Tensor, gradients: Tensor, shape: tuple[int, ...]) -> Tensor:
        return enlarge(self.images.heat(maps, gradients), shape[1:])
