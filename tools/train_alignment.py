"""Train the small network that frames a knee by its anatomy.

    python -m tools.train_alignment PATH/kneeKL224 PATH/films

It needs no landmarks. Two random views of one knee must lead to the same frame, which on average
is that of the OAI crops. It learns from the `train` crops, from four fifths of the films, whose
boxes are model-labelled, and from phantoms.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import grid_sample, smooth_l1_loss

from kneeml.data.phantoms.xray_anatomy import draw_crop
from kneeml.models.layers import conv_layers, standardise
from kneeml.models.sspe.augment import augment_films
from kneeml.registry.packaging.onnx_export import export_onnx
from kneeml.runtime.imaging.pixels import resize, window
from kneeml.runtime.imaging.radiograph import Radiograph
from kneeml.runtime.xray.alignment import NETWORK, SOURCE_SCALE, VIEW_JOINT, VIEW_SCALE, VIEW_SHAPE
from kneeml.runtime.xray.cropping import cut
from kneeml.runtime.xray.geometry import JOINT_LINE, Box
from kneeml.training.hardware import keep_freed_memory
from kneeml.workspace.params.xray import FilmAugment
from tools.scenes import load_films
from tools.train_orientation import right_knees

STEPS, PAIRS, PHANTOMS, FILM_REPEATS, MARGIN = 4500, 24, 300, 4, 24
SIZE = SOURCE_SCALE + 2 * MARGIN
REACH = torch.tensor([0.09, 0.11, 0.22, 0.2, 0.55])
"""How far a view can be off: across and down in crops, in radians, and in log width and aspect."""
LEVER = torch.tensor([1.0, 1.5, 0.5, 0.5, 0.25])
"""About how far a unit of each moves the joint's margins, in crops."""
ANCHOR = torch.tensor([0.15, 0.15, 0.15, 0.15, 4.0])
"""The weight of each source's own frame. Of that, only the aspect is exact."""
LOOKS = FilmAugment(sharpness=0.9, tone=0.8, noise=0.04)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        layers = conv_layers(
            (1, 16, 2), (16, 32, 2), (32, 32, 1), (32, 64, 2), (64, 64, 1), (64, 64, 2)
        )
        head = [nn.Flatten(), nn.Linear(64 * 4 * 6, 128), nn.ReLU(), nn.Linear(128, 5)]
        self.layers = nn.Sequential(*layers, *head)

    def forward(self, images):
        return self.layers(standardise(images)[:, None]) * REACH / 2


def sources(crops, films):
    """Right knees, each with a margin around its frame."""
    random = np.random.default_rng(0)
    drawn = [draw_crop(i % 5, "R", random.normal(1, 0.04), random) for i in range(PHANTOMS)]
    framed = [*right_knees(crops / "train", SOURCE_SCALE).numpy()]
    framed += [resize(window(crop), SOURCE_SCALE, SOURCE_SCALE) for crop in drawn]
    knees = [np.pad(knee, MARGIN, "edge") for knee in framed]
    for pixels, frames in load_films(films, held_out=False):
        for side, frame in frames.items():
            width = frame.width * SIZE / SOURCE_SCALE
            knee = cut(Radiograph(pixels), Box.around(*frame.centre, width, width), SIZE)
            knees += [knee[:, ::-1] if side == "L" else knee] * FILM_REPEATS
    return torch.tensor(np.stack(knees).astype(np.uint8))


def to_source(poses, across, down):
    """From offsets in a frame to offsets from the source's joint, as `Pose` does it."""
    x, y, angle, width, aspect = (poses[:, n].view(-1, *[1] * (across.ndim - 1)) for n in range(5))
    turned = across * angle.cos() - down * angle.sin(), across * angle.sin() + down * angle.cos()
    return x + width.exp() * turned[0], y + (width + aspect).exp() * turned[1]


def views(knees, poses):
    """Through these frames, with the image ending anywhere outside the joint."""
    down, across = torch.meshgrid(*(torch.arange(n) + 0.5 for n in VIEW_SHAPE), indexing="ij")
    offsets = (across - VIEW_SHAPE[1] / 2) / VIEW_SCALE, (down - VIEW_JOINT) / VIEW_SCALE
    x, y = to_source(poses, *(offset[None] for offset in offsets))
    left, right, top, bottom = torch.rand(4, len(knees), 1, 1)
    x = x.clamp(-0.42 - 0.25 * left, 0.42 + 0.25 * right)
    y = y.clamp(-0.11 - 0.6 * top, 0.12 + 0.6 * bottom) + JOINT_LINE - 0.5
    grid = torch.stack([x, y], dim=3) * 2 * SOURCE_SCALE / SIZE
    seen = grid_sample(knees[:, None].float(), grid, padding_mode="border", align_corners=False)
    return augment_films(seen, LOOKS)[:, 0]


def moved(poses, steps):
    return torch.cat([torch.stack(to_source(poses, *steps[:, :2].T), 1), (poses + steps)[:, 2:]], 1)


def train(knees):
    torch.manual_seed(0)
    network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, STEPS, pct_start=0.1)
    for step in range(STEPS):
        batch = knees[torch.randint(len(knees), (PAIRS,))]
        batch = torch.where(torch.rand(PAIRS, 1, 1) < 0.15, batch.flip(2), batch).repeat(2, 1, 1)
        poses = (2 * torch.rand(2 * PAIRS, 5) - 1) * REACH * torch.rand(2 * PAIRS, 1) ** 0.6
        ends = moved(poses, network(views(batch, poses))) * LEVER
        apart = smooth_l1_loss(*ends.chunk(2), beta=0.002)
        off = smooth_l1_loss(ends, torch.zeros_like(ends), reduction="none", beta=0.005)
        optimiser.zero_grad()
        (apart + (ANCHOR * off).mean()).backward()
        optimiser.step()
        schedule.step()
        if step % 250 == 0:
            print(f"Step {step}: two views end {224 * apart.item():.2f} pixels apart", flush=True)
    return network.to(memory_format=torch.contiguous_format)


if __name__ == "__main__":
    keep_freed_memory()
    trained = train(sources(*map(Path, sys.argv[1:])))
    export_onnx(trained, torch.rand(2, *VIEW_SHAPE), ["step"], NETWORK)
