"""Train the small network that knows other joints, replaced knees and metal.

    python -m tools.train_screening PATH/kneeKL224 PATH/films

It learns from the `train` crops, four fifths of the films, and drawings. Its limits are set on the
`val` crops.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from kneeml.models.sspe.augment import augment_films
from kneeml.registry.packaging.onnx_export import export_onnx
from kneeml.runtime.imaging.picture import read_picture
from kneeml.runtime.imaging.pixels import resize, window
from kneeml.runtime.xray.orientation import read_orientation
from kneeml.runtime.xray.screening import NETWORK
from kneeml.workspace.params.xray import FilmAugment
from tools.drawings import SIDE
from tools.scenes import load_films
from tools.screening_examples import KNEE, METAL, OTHER, REPLACED, Examples

EXAMPLES, STEPS, BATCH = 48_000, 4000, 64
SHARES = {KNEE: 0.37, OTHER: 0.33, REPLACED: 0.14, METAL: 0.16}
CHANGES = FilmAugment(mirror=0, aspect=0, strips=0, sharpness=0.9, tone=0.6, noise=0.03)
FALSE_ALARMS = (0.002, 0.001, 0.02)
"""The shares of reframed validation knees that may pass for no knee, a prosthesis, and metal."""


def convolutions(*shapes):
    layers = []
    for before, after, stride in shapes:
        convolution = nn.Conv2d(before, after, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class Network(nn.Module):
    """Metal is sought cell by cell. The joint and a prosthesis are judged from the whole crop."""

    def __init__(self):
        super().__init__()
        self.near = convolutions((1, 16, 2), (16, 24, 2), (24, 24, 1), (24, 48, 2), (48, 48, 1))
        self.far = convolutions((48, 64, 2), (64, 64, 1), (64, 96, 2))
        self.cells = nn.Conv2d(48, 1, 3, padding=1)
        self.whole = nn.Sequential(nn.Flatten(), nn.Dropout(0.2), nn.Linear(96 * 9, 2))
        self.register_buffer("limits", torch.zeros(3))
        nn.init.constant_(self.cells.bias, -4)

    def look(self, images):
        near = self.near(images[:, None] / 64 - 2)
        cells = self.cells(near).flatten(1)
        metal = cells.topk(3).values.mean(dim=1, keepdim=True)
        return torch.cat([self.whole(self.far(near)), metal], dim=1), cells

    def forward(self, images):
        return self.look(images)[0] - self.limits


def load_crops(folder):
    crops = []
    for path in sorted(folder.glob("*/*.png")):
        crop = window(resize(read_picture(path.read_bytes()), SIDE, SIDE))
        crops.append(255 - crop if read_orientation(crop).negative > 0 else crop)
    return crops


def draw(examples, kinds):
    images, cells = zip(*map(examples.draw, kinds), strict=True)
    return torch.tensor(np.stack(images)), torch.tensor(np.stack(cells)), torch.tensor(kinds)


def changed(images):
    """Half of the images get another scanner's tone, sharpness and noise."""
    half = len(images) // 2
    return torch.cat([augment_films(images[:half, None], CHANGES)[:, 0], images[half:].float()])


def train(images, cells, kinds):
    network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS)
    for step in range(STEPS):
        chosen = torch.randint(len(images), (BATCH,))
        batch, marked, kind = images[chosen], cells[chosen], kinds[chosen]
        if step % 2:
            batch, marked = batch.flip(2), marked.flip(2)
        odds, found = network.look(changed(batch))
        truth = torch.stack([kind == OTHER, kind == REPLACED, kind >= REPLACED], dim=1).float()
        losses = cross_entropy(odds, 0.002 + 0.996 * truth, reduction="none")
        in_cells = cross_entropy(found, marked.flatten(1).float(), reduction="none").mean(dim=1)
        # A few real knees hold metal, and no label says which. Plain cases are not unlearnt.
        counts = (kind != OTHER) & ~((kind == KNEE) & (odds[:, 2] > 2) & (step > STEPS // 4))
        loss = (losses[:, 0] + losses[:, 1] + counts * (losses[:, 2] / 2 + 5 * in_cells)).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network.to(memory_format=torch.contiguous_format).eval()


@torch.no_grad()
def score(network, images):
    return torch.cat([(network(part) + network(part.flip(2))) / 2 for part in images.split(BATCH)])


def set_limits(network, crops):
    """The strictest that all but `FALSE_ALARMS` of these knees keep to, in many framings."""
    examples = Examples(crops, [], seed=1)
    knees = torch.tensor(np.stack([examples.reframe(crop) for crop in crops * 5]))
    network.limits.zero_()
    odds = score(network, changed(knees[torch.randperm(len(knees))]))
    for output, share in enumerate(FALSE_ALARMS):
        network.limits[output] = odds[:, output].quantile(1 - share)


if __name__ == "__main__":
    crops, films = map(Path, sys.argv[1:])
    torch.manual_seed(0)
    examples = Examples(load_crops(crops / "train"), load_films(films, held_out=False), seed=0)
    kinds = examples.random.choice([*SHARES], EXAMPLES, p=[*SHARES.values()])
    network = train(*(drawn := draw(examples, kinds)))
    set_limits(network, load_crops(crops / "val"))
    export_onnx(network, drawn[0][:2].float(), ["margins"], NETWORK)
    print("The limits for no knee, a prosthesis and metal:", network.limits.tolist())
