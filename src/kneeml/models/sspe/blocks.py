"""Running a ViT's blocks, with no work for outputs that nothing reads."""

from typing import Any

from timm.layers.attention import Attention
from timm.models.vision_transformer import Block
from torch import Tensor


def run_blocks(blocks: Any, tokens: Tensor, bias: Tensor | None, read: int) -> Tensor:
    """The first `read` tokens of the last block's output. `bias` is added to the attention."""
    options = {} if bias is None else {"attn_mask": bias}
    for block in blocks:
        # On a CPU, the fused kernel takes two to four times as long on sequences this short.
        block.attn.fused_attn = tokens.is_cuda
        if block is blocks[-1] and type(block) is Block and type(block.attn) is Attention:
            return _first_tokens(block, tokens, bias, read)
        tokens = block(tokens, **options)
    return tokens[:, :read]


def _first_tokens(block: Any, tokens: Tensor, bias: Tensor | None, read: int) -> Tensor:
    attention = block.attn
    heads = attention.qkv(block.norm1(tokens)).unflatten(2, (3, attention.num_heads, -1))
    query, key, value = heads.permute(2, 0, 3, 1, 4)
    scores = (attention.q_norm(query[:, :, :read]) * attention.scale) @ attention.k_norm(key).mT
    scores = scores if bias is None else scores + bias[:, :, :read]
    gathered = (scores.softmax(dim=3) @ value).transpose(1, 2).flatten(2)
    tokens = tokens[:, :read] + block.ls1(attention.proj(attention.norm(gathered)))
    output: Tensor = tokens + block.ls2(block.mlp(block.norm2(tokens)))
    return output
