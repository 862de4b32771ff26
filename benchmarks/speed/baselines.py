"""What a careful user would write with stock parts, in fp32."""

import itertools

import timm
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from kneeml.models.sspe.regions import token_regions


def stock_vit(backbone):
    return timm.create_model(backbone, img_size=224, in_chans=1, num_classes=2)


def stock_sspe_loss(vit, images, labels, recipe):
    """All 4N sequences of each target, each built from pixels, with every token."""
    grid, count, device = vit.patch_embed.grid_size[0], len(images), images.device
    regions = token_regions(grid, recipe.network.row_cuts, recipe.network.column_cuts).to(device)
    pixels = (
        regions.view(grid, grid).repeat_interleave(224 // grid, 0).repeat_interleave(224 // grid, 1)
    )
    triples = [
        (target, *pair)
        for target in range(count)
        for step in (1, 2)
        for pair in itertools.product([target, (target + step) % count], repeat=2)
    ]
    target, four, six = torch.tensor(triples, device=device).T
    built = torch.where(
        pixels == 4, images[four], torch.where(pixels == 6, images[six], images[target])
    )

    context = ((regions != 4) & (regions != 6)).nonzero()[:, 0]
    places = torch.arange(grid**2, device=device).repeat(count, 1)
    places[:, context] = context[torch.rand(count, len(context), device=device).argsort(dim=1)]
    tokens = vit.patch_embed(built[:, None] / 255) + vit.pos_embed[0, 1:][places[target]]
    first = (vit.cls_token + vit.pos_embed[:, :1]).expand(len(tokens), -1, -1)
    logits = vit.forward_head(vit.norm(vit.blocks(torch.cat([first, tokens], dim=1))))

    truth, mixed = labels[four].maximum(labels[six]), labels[four] != labels[six]
    plain, smooth = (
        cross_entropy(logits, truth, reduction="none", label_smoothing=e) for e in (0, 0.2)
    )
    return torch.where(mixed, 0.3 * smooth, 0.7 * plain).mean()


def _convolve(before, after, kernel, stride):
    return nn.Sequential(
        nn.Conv3d(before, after, kernel, stride, kernel // 2, bias=False), nn.BatchNorm3d(after)
    )


class _Residual(nn.Module):
    def __init__(self, before, after, stride):
        super().__init__()
        self.first, self.second = _convolve(before, after, 3, stride), _convolve(after, after, 3, 1)
        self.shortcut = _convolve(before, after, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, maps):
        return (self.second(self.first(maps).relu_()) + self.shortcut(maps)).relu_()


class StockFusion(nn.Module):
    """The paper's network in plain Conv3d, one view after another."""

    def __init__(self):
        super().__init__()
        steps = [(64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 2)]
        self.encoder = nn.Sequential(
            _convolve(1, 64, 7, (1, 2, 2)),
            nn.ReLU(inplace=True),
            nn.MaxPool3d(3, 2, 1),
            *(_Residual(*step) for step in steps),
        )
        self.scorer = nn.Sequential(nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, 1))
        self.classifier = nn.Sequential(nn.Linear(3 * 512, 512), nn.ReLU(), nn.Linear(512, 2))

    def forward(self, exams):
        maps = [self.encoder(view[:, None] / 255) for view in exams.unbind(dim=1)]
        features = torch.stack([view.mean(dim=(2, 3, 4)) for view in maps], dim=1)
        return self.classifier((features * self.scorer(features).softmax(dim=1)).flatten(1))
