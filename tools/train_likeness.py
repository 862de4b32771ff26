"""Fit the network that says how unlike a knee a crop is.

    python -m tools.train_likeness PATH/kneeKL224 PATH/films

It is the first layers of a MobileNetV3 that was trained on ImageNet, and a Gaussian of their
features on the `train` crops, four fifths of the films, and phantoms. It sees nothing but knees.
"""

import sys
from pathlib import Path

import timm
import torch
from torch import nn

from kneeml.registry.packaging.onnx_export import export_onnx
from kneeml.runtime.xray.screening import LIKENESS
from tools.scenes import load_films
from tools.screening_examples import KNEE, METAL, Examples
from tools.train_screening import BATCH, changed, draw, load_crops, score

BACKBONE, STAGES = "mobilenetv3_small_100.lamb_in1k", 4
EXAMPLES, AXES = 12_000, 64
SHARES = {KNEE: 0.92, METAL: 0.08}
KEPT = 0.99
"""The share of reframed validation knees that lie within the limit."""


class Network(nn.Module):
    """The Mahalanobis distance over its limit. Beyond the main axes, one variance serves."""

    def __init__(self):
        super().__init__()
        backbone = timm.create_model(BACKBONE, pretrained=True)
        self.layers = nn.Sequential(backbone.conv_stem, backbone.bn1, *backbone.blocks[:STAGES])
        self.limit = 1.0

    def features(self, images):
        return self.layers(images[:, None].expand(-1, 3, -1, -1) / 58 - 2).flatten(1)

    def fit(self, images):
        features = torch.cat([self.features(part) for part in images.split(BATCH)])
        variances, axes = torch.linalg.eigh(features.T.cov())
        variances += variances.mean() / 5  # No direction is taken to be certain.
        self.rest = variances[:-AXES].mean().item()
        self.register_buffer("mean", features.mean(dim=0))
        self.register_buffer("axes", axes[:, -AXES:].contiguous())
        self.register_buffer("weights", 1 / variances[-AXES:] - 1 / self.rest)

    def forward(self, images):
        centred = self.features(images) - self.mean
        along = ((centred @ self.axes).square() * self.weights).sum(dim=1)
        return (along + centred.square().sum(dim=1) / self.rest).sqrt() / self.limit


if __name__ == "__main__":
    crops, films = map(Path, sys.argv[1:])
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    examples = Examples(load_crops(crops / "train"), load_films(films, held_out=False), seed=0)
    kinds = examples.random.choice([*SHARES], EXAMPLES, p=[*SHARES.values()])
    images = changed(draw(examples, kinds)[0])
    network = Network().eval()
    network.fit(torch.cat([images, images.flip(2)]))
    knees = torch.stack([torch.tensor(examples.reframe(c)) for c in load_crops(crops / "val") * 3])
    network.limit = score(network, changed(knees)).quantile(KEPT).item()
    export_onnx(network, images[:2], ["distance"], LIKENESS)
    print("The limit:", network.limit)
