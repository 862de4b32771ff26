"""Train the small network that reads a crop's side and polarity.

    python tools/train_orientation.py PATH/kneeKL224

It learns from the `train` crops and from phantoms, and is measured on the `val` crops.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from kneeml.data.phantoms.xray_anatomy import draw_crop
from kneeml.models.augment import augment
from kneeml.models.layers import conv_layers, standardise
from kneeml.registry.packaging.onnx_export import export_onnx
from kneeml.runtime.imaging.picture import read_picture
from kneeml.runtime.imaging.pixels import resize, window
from kneeml.runtime.xray.orientation import NETWORK, SIZE, read_orientation
from kneeml.workspace.params.base import Augment

STEPS, BATCH, PHANTOMS = 3000, 64, 400
CHANGES = Augment(rotation=12.0, shift=0.1, zoom=0.25, intensity=0.6)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        layers = conv_layers((1, 16, 2), (16, 32, 2), (32, 32, 1), (32, 48, 2), (48, 64, 2))
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(64 * 16, 2))

    def forward(self, images):
        return self.layers(standardise(images)[:, None])


def right_knees(folder, size=SIZE):
    """The crops as right knees and positives. A negative correlates below 0 with the mean knee."""
    knees = []
    for path in sorted(folder.glob("*/*.png")):
        knee = resize(window(read_picture(path.read_bytes())), size, size)
        knees.append(knee[:, ::-1] if path.stem.endswith("L") else knee)
    knees = torch.tensor(np.stack(knees))
    standard = standardise(knees)
    negative = (standard * standard.mean(dim=0)).mean(dim=(1, 2)) < 0
    return torch.where(negative[:, None, None], 255 - knees, knees)


def phantoms():
    random = np.random.default_rng(0)
    crops = [draw_crop(i % 5, "R", random.normal(1, 0.04), random) for i in range(PHANTOMS)]
    return torch.tensor(np.stack([resize(window(crop), SIZE, SIZE) for crop in crops]))


def train(knees):
    torch.manual_seed(0)
    network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=STEPS)
    for _ in range(STEPS):
        images = augment(knees[torch.randint(len(knees), (BATCH, 1))], CHANGES)[:, 0]
        truth = torch.rand(BATCH, 2) < 0.5
        images = torch.where(truth[:, 0, None, None], images.flip(-1), images)
        images = torch.where(truth[:, 1, None, None], 1 - images, images)
        loss = nn.functional.binary_cross_entropy_with_logits(network(images), truth.float())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network.to(memory_format=torch.contiguous_format)


if __name__ == "__main__":
    crops = Path(sys.argv[1])
    knees = torch.cat([right_knees(crops / "train"), phantoms()])
    export_onnx(train(knees), knees[:2], ["left_and_negative"], NETWORK)
    found = [read_orientation(knee.numpy()) for knee in right_knees(crops / "val")]
    print(
        f"Of {len(found)} validation crops: {sum(o.side != 'R' for o in found)} with the wrong "
        f"side, {sum(o.negative > 0 for o in found)} with the wrong polarity."
    )
