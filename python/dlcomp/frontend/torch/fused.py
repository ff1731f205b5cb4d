"""Spells out the fused operators that `torch.nn` picks for inference."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_KEY_PADDING = 1
"""The kind of mask that has a row for each sequence of the batch."""


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_kind: int | None = None,
) -> tuple[Tensor, Tensor | None]:
    query, key, value = (
        functional.linear(*operands).unflatten(-1, (heads, -1)).transpose(1, 2)
        for operands in zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3))
    )
    scores = query @ key.transpose(2, 3) / math.sqrt(width // heads)
    if mask is not None:
        hidden = mask[:, None, None] if mask_kind == _KEY_PADDING and mask.ndim == 2 else mask
        scores = scores.masked_fill(hidden.bool(), -math.inf)
    probs = scores.softmax(-1)
    result = functional.linear((probs @ value).transpose(1, 2).flatten(2), out_weight, out_bias)
    return result, (probs.mean(1) if average_weights else probs) if need_weights else None


def _encoder_layer(x: Tensor, *arguments: Any) -> Tensor:
    attention, (use_gelu, norm_first, epsilon) = arguments[:6], arguments[6:9]
    first_norm, second_norm, up, down = (arguments[n : n + 2] for n in (9, 11, 13, 15))
    mask, mask_kind, *_ = *arguments[17:], None, None

    def attend(x: Tensor) -> Tensor:
        operands: tuple[Any, ...] = x, x, x, *attention, mask, False, False, mask_kind
        return _attention(*operands)[0]

    def feed_forward(x: Tensor) -> Tensor:
        activation = functional.gelu if use_gelu else functional.relu
        return functional.linear(activation(functional.linear(x, *up)), *down)

    for block, norm in ((attend, first_norm), (feed_forward, second_norm)):
        settings = x.shape[-1:], *norm, epsilon
        if norm_first:
            x = x + block(functional.layer_norm(x, *settings))
        else:
            x = functional.layer_norm(x + block(x), *settings)
    return x


DECOMPOSITIONS: dict[Any, Any] = {
    torch.ops.aten._native_multi_head_attention.default: _attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
