"""A timm ViT for grey images, with weights in timm's or in the transformers library's layout."""

import re
from typing import Any

import timm
import torch
from timm.models import VisionTransformer
from torch import Tensor

from kneeml.errors import KneemlError
from kneeml.models.image_encoder import ImageEncoder
from kneeml.models.pretrained import create_backbone, read_normalisation, read_weights
from kneeml.workspace.params.xray import Network

_RENAMES = {
    r"^(vit|dinov2)\.": "",
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^layernorm\.": "norm.",
    r"^encoder\.layer\.": "blocks.",
    r"attention\.output\.dense": "attn.proj",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}
_UNUSED = ("pooler.", "classifier.", "embeddings.mask_token")


def create_vit(name: str, weights: str | None, size: int, **options: Any) -> VisionTransformer:
    """`options` are timm's."""
    if timm.is_model(name):
        with torch.device("meta"):
            probe = timm.create_model(name)
        if not isinstance(probe, VisionTransformer):
            raise KneemlError(
                f"params.yaml: backbone {name} is not built on timm's VisionTransformer, so it has "
                "no position embedding to shuffle. Choose one such as vit_small_patch16_224, "
                "or set network.kind to cnn."
            )
        if size % (patch := options.get("patch_size", probe.patch_embed.patch_size[0])):
            raise KneemlError(
                f"params.yaml: xray.preprocess.size is {size}, and {name} needs a multiple "
                f"of its patch size, {patch}."
            )
    state = None if weights is None else to_timm_keys(read_weights(weights))
    vit = create_backbone(
        name, state, read_normalisation(weights) if weights else {}, img_size=size, **options
    )
    assert isinstance(vit, VisionTransformer)
    return vit


def create_vit_on(stem: ImageEncoder, params: Network, size: int) -> VisionTransformer:
    """An untrained ViT with a token for each place in the stem's last feature map."""
    with torch.no_grad():
        maps = stem.eval().maps(torch.zeros(1, size, size))
    stem.train()
    if maps.ndim != 4 or maps.shape[2] != maps.shape[3] or size % maps.shape[3]:
        raise KneemlError(
            f"params.yaml: stem {params.stem} is no CNN whose stride divides {size} pixels. "
            "Choose one such as resnet18, or change xray.preprocess.size."
        )
    depth = {"depth": params.blocks} if params.blocks else {}
    options = {"patch_size": 1, "in_chans": maps.shape[1], **depth}
    return create_vit(params.backbone, None, maps.shape[3], **options)


def to_timm_keys(state: dict[str, Tensor]) -> dict[str, Tensor]:
    if not any("embeddings.patch_embeddings" in key for key in state):
        return state
    renamed = {}
    for key, tensor in state.items():
        for pattern, replacement in _RENAMES.items():
            key = re.sub(pattern, replacement, key)
        if not key.startswith(_UNUSED):
            renamed[key] = tensor
    for query in [key for key in renamed if "attention.attention.query" in key]:
        parts = [renamed.pop(query.replace("query", part)) for part in ("query", "key", "value")]
        renamed[query.replace("attention.attention.query", "attn.qkv")] = torch.cat(parts)
    return renamed
