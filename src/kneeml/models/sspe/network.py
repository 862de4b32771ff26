"""SSPE-ViT: a ViT whose key tokens keep their places while the others' positions are shuffled."""

from collections.abc import Sequence
from typing import Any

import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

from kneeml.errors import KneemlError
from kneeml.models.attribution import grad_cam
from kneeml.models.image_encoder import ImageEncoder
from kneeml.models.pretrained import InputScaling
from kneeml.models.sspe.band import heat_over_crop, rows_seen
from kneeml.models.sspe.blocks import run_blocks
from kneeml.models.sspe.energy import create_normalisation
from kneeml.models.sspe.further import FurtherHeads
from kneeml.models.sspe.head import create_head
from kneeml.models.sspe.positions import RelativeBias, fixed_table
from kneeml.models.sspe.regions import evenly_spaced_tokens, token_regions
from kneeml.workspace.params.xray import Network


class SspeVit(nn.Module):
    """Maps grey crops of shape (batch, size, size), on any intensity scale, to logits.

    With an `encoder` as its stem, the tokens are that CNN's features, for crops of this `size`.
    The logits of the further targets in `also` follow the main one's.

    `tokenise` and `classify` are apart so that training can exchange key tokens between them.
    """

    key: Tensor
    key_region: Tensor
    key_sides: Tensor
    context: Tensor
    fixed_context: Tensor
    fixed_positions: Tensor

    def __init__(
        self,
        vit: VisionTransformer,
        params: Network,
        classes: int,
        encoder: ImageEncoder | None = None,
        size: int = 0,
        also: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.vit, self.params, self.encoder = vit, params, encoder
        grid, prefix = vit.patch_embed.grid_size[0], vit.num_prefix_tokens
        size = size or vit.patch_embed.grid_size[0] * vit.patch_embed.patch_size[0]
        self.grid, self.rows = grid, rows_seen(params, size, stride := size // grid)
        # A band's tokens take the positions of the rows that it covers most.
        first, rows = round(self.rows.start / stride), (self.rows.stop - self.rows.start) // stride
        self.places = slice(first * grid, (first + rows) * grid)
        cuts = [0.0, 1.0] if params.band else params.row_cuts
        regions = token_regions(grid, cuts, params.column_cuts)[self.places]
        vit.patch_embed.strict_img_size = False
        if empty := set(params.key_regions) - set(regions.tolist()):
            raise KneemlError(
                f"params.yaml: key region {min(empty)} holds no token of the {grid} x {grid} grid. "
                "Widen row_cuts or column_cuts, or raise xray.preprocess.size."
            )
        is_key = torch.isin(regions, torch.tensor(params.key_regions))
        tokens = torch.arange(len(regions))
        kept = len(tokens) if params.context_tokens is None else params.context_tokens
        is_medial = tokens[is_key] % grid >= grid / 2
        sides = torch.stack([~is_medial, is_medial]).float()
        for name, value in {
            "key": tokens[is_key],
            "key_region": regions[is_key],
            "key_sides": sides / sides.sum(dim=1, keepdim=True).clamp(min=1),
            "context": tokens[~is_key],
            "fixed_context": evenly_spaced_tokens(tokens[~is_key], kept, grid),
            "fixed_positions": fixed_table(params.positions, prefix, grid, vit.embed_dim),
        }.items():
            self.register_buffer(name, value, persistent=False)

        self.normalise = create_normalisation(params, self.rows, size)
        self.scaling = InputScaling(vit)
        first_block: Any = vit.blocks[0]
        is_relative = params.positions == "relative"
        self.bias = RelativeBias(grid, first_block.attn.num_heads, prefix) if is_relative else None
        features = vit.embed_dim * (1 if params.head == "class" else 2)
        features += encoder.features if encoder else 0
        self.head = create_head(params, features, classes)
        self.also = FurtherHeads(also, 2 * vit.embed_dim)

    def forward(self, images: Tensor) -> Tensor:
        return self.classify(*self.tokenise(images))

    def tokenise(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each image's key and context tokens, with positions added, and the context's places."""
        pixels = self.normalise(images[:, self.rows])
        pixels = self.encoder.maps(pixels) if self.encoder else self.scaling(pixels[:, None])
        # Some backbones give their patches as a grid, others as a list.
        patches = self.vit.patch_embed(pixels).flatten(1, -2)
        positions = self._positions()
        if self.encoder:
            # Each token also carries its place's features past the ViT, to the classifier. Layer
            # norm would erase their size, which is what tells the worst grades apart.
            patches = torch.cat([patches, pixels.flatten(2).mT], dim=2)
            positions = nn.functional.pad(positions, (0, self.encoder.features))
        key = patches[:, self.key] + positions[self.key]
        if not self.training:
            context = patches[:, self.fixed_context] + positions[self.fixed_context]
            return key, context, self.fixed_context.expand(images.shape[0], -1)
        kept = self._draw_context(len(images))
        places = self._draw_context(len(images)) if self.params.shuffle else kept
        context = patches.take_along_dim(kept[..., None], dim=1)
        # Unlike indexing, an embedding's gradient adds repeated places in a fixed order.
        added = nn.functional.embedding(places, positions)
        if self.params.drop_positions:
            added = added * (torch.rand_like(added[..., :1]) >= self.params.drop_positions)
        return key, context + added, places

    def classify(self, key: Tensor, context: Tensor, places: Tensor) -> Tensor:
        prefix = self._prefix().expand(key.shape[0], -1, -1)
        patches, width = torch.cat([key, context], dim=1), self.vit.embed_dim
        tokens = self.vit.norm_pre(torch.cat([prefix, patches[..., :width]], dim=1))
        bias = None
        if self.bias:
            bias = self.bias(torch.cat([self.key.expand(key.shape[0], -1), places], dim=1))
        first, reads_keys = self.vit.num_prefix_tokens, self.params.head == "class_and_key"
        # A ViT without a class token is pooled over all tokens instead.
        read = first + len(self.key) * (reads_keys or bool(self.also))
        read = read if self.vit.has_class_token else tokens.shape[1]
        tokens = self.vit.norm(run_blocks(self.vit.blocks, tokens, bias, read))
        features = tokens[:, 0] if self.vit.has_class_token else tokens.mean(dim=1)
        keys = tokens[:, first : first + len(self.key)]
        if reads_keys:
            features = torch.cat([features, keys.mean(dim=1)], dim=1)
        if self.encoder:
            features = torch.cat([features, patches[..., width:].mean(dim=1)], dim=1)
        logits: Tensor = self.head(features)
        if not self.also:
            return logits
        # One mean of all key tokens would not say in which compartment a feature lies.
        return self.also.append_to(logits, (self.key_sides @ keys).flatten(1))

    def tapped(self) -> nn.Module:
        """The last block's input. In its output, most tokens no longer reach the classifier."""
        return self.encoder.tap if self.encoder else self.vit.blocks[-2]

    def heat(self, maps: Tensor, gradients: Tensor, size: int) -> Tensor:
        """Tokens that thinning left out have none."""
        if self.encoder:
            return heat_over_crop(self.encoder.heat(maps, gradients), self.rows, size)
        first = self.vit.num_prefix_tokens
        heat = maps.new_zeros(len(maps), len(self.key) + len(self.context))
        cam = grad_cam(maps[:, first:].mT, gradients[:, first:].mT)
        heat[:, torch.cat([self.key, self.fixed_context])] = cam
        return heat_over_crop(heat.view(len(maps), -1, self.grid), self.rows, size)

    def _draw_context(self, batch: int) -> Tensor:
        """For each image, the first few of a random permutation of the context tokens."""
        order = torch.rand(batch, len(self.context), device=self.context.device).argsort(dim=1)
        return self.context[order[:, : len(self.fixed_context)]]

    def _table(self) -> Tensor:
        learned = self.vit.pos_embed
        if learned is None or self.params.positions != "learned":
            return self.fixed_positions
        return learned[0]

    def _positions(self) -> Tensor:
        return self._table()[-self.vit.patch_embed.num_patches :][self.places]

    def _prefix(self) -> Tensor:
        """The class token and any distillation or register tokens, with their positions."""
        names = ("cls_token", "dist_token", "reg_token")
        tokens = [token for name in names if (token := getattr(self.vit, name, None)) is not None]
        prefix = torch.cat([self.fixed_positions[None, :0], *tokens], dim=1)
        positions = self._table()[: -self.vit.patch_embed.num_patches]
        return prefix + positions if len(positions) else prefix
