"""Multi-head attention of `com.microsoft`. It has no schemas in onnx to check types by."""

import math
from dataclasses import dataclass
from typing import Literal

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import exact_quotient, expect_shape
from dlcomp.frontend.nn.attention import (
    attend,
    extend_cache,
    length_mask,
    merge_heads,
    split_heads,
    window_masks,
)
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.operators.microsoft.matmul import matmul_integer_to_float
from dlcomp.frontend.onnx.registry import AttributeGroup, Ints, importer


@dataclass(frozen=True, kw_only=True)
class AttentionAttributes(AttributeGroup):
    num_heads: int
    scale: float = 0.0
    unidirectional: bool = False
    mask_filter_value: float = -10000.0


@importer("Attention", domain=DOMAIN)
@in_working_type
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask_index: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    *,
    stated: AttentionAttributes,
    qkv_hidden_sizes: Ints = (),
    do_rotary: Literal[0] = 0,
    rotary_embedding_dim: Literal[0] = 0,
    past_present_share_buffer: Literal[0] = 0,
) -> tuple[Tensor, Tensor | None]:
    _refuse(past_sequence_length=past_sequence_length)
    projected = build.matmul(x, expect_shape(weights, "weights", None, None))
    return _attend_to_projection(
        projected, bias, mask_index, past, attention_bias, qkv_hidden_sizes, stated
    )


@importer("QAttention", domain=DOMAIN)
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask_index: Tensor | None = None,
    x_zero_point: Tensor | None = None,
    weight_zero_point: Tensor | None = None,
    past: Tensor | None = None,
    *,
    stated: AttentionAttributes,
    do_rotary: Literal[0] = 0,
    past_present_share_buffer: Literal[0] = 0,
) -> tuple[Tensor, Tensor | None]:
    projected = matmul_integer_to_float(
        x, weights, x_scale, weight_scale, x_zero_point, weight_zero_point
    )
    return _attend_to_projection(projected, bias, mask_index, past, None, (), stated)


def _attend_to_projection(
    projected: Tensor,
    bias: Tensor | None,
    mask_index: Tensor | None,
    past: Tensor | None,
    attention_bias: Tensor | None,
    qkv_hidden_sizes: Ints,
    stated: AttentionAttributes,
) -> tuple[Tensor, Tensor | None]:
    """`projected` has the queries, the keys and the values side by side."""
    width = projected.shape[-1]
    if bias is not None:
        projected += expect_shape(bias, "bias", width)
    widths = qkv_hidden_sizes or [exact_quotient(width, 3, "the columns of the weights")] * 3
    query, key, value = arrays.split(projected, -1, widths)
    past_key = past_value = None
    if past is not None:
        past = expect_shape(past, "past", 2, None, None, None, None)
        past_key, past_value = arrays.entry(past, 0, 0), arrays.entry(past, 0, 1)
    output, key, value, _ = multi_head_attention(
        query, key, value, None, mask_index, attention_bias, past_key, past_value, stated=stated
    )
    return output, arrays.stack([key, value], 0) if widths[1] == widths[2] else None


@importer("MultiHeadAttention", domain=DOMAIN)
@in_working_type
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    key_padding_mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    stated: AttentionAttributes,
) -> tuple[Tensor, ...]:
    _refuse(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    num_heads, is_projected = stated.num_heads, key is not None and key.rank == 4
    if key is None:
        parts = _unpack(query, "a packed query", num_heads, 3)
    elif value is None:
        parts = [split_heads(query, num_heads), *_unpack(key, "a packed key", num_heads, 2)]
    else:
        parts = [x if x.rank == 4 else split_heads(x, num_heads) for x in (query, key, value)]
    if bias is not None:
        # A key and a value that come with an axis of heads have their bias already.
        biases = arrays.split(bias, 0, [num_heads * x.shape[3] for x in parts])
        for i in range(1 if is_projected else 3):
            parts[i] += build.reshape(biases[i], [num_heads, 1, parts[i].shape[3]])
    query, key, value = parts
    key, value, past = extend_cache(past_key, past_value, key, value)
    (batch, _, queries, _), keys = query.shape, key.shape[2]

    masks = window_masks(queries, keys, past, None, 0 if stated.unidirectional else None)
    if keys != past + queries:
        # In ONNX Runtime the last query sees every key, however many there are.
        is_last = build.equal(build.iota([queries, 1]), queries - 1)
        masks = [build.bitwise_or(mask, is_last) for mask in masks]
    if key_padding_mask is not None:
        seen = _visible_keys(key_padding_mask, batch, keys)
        masks.append(build.select(seen, build.scalar(0, FLOAT32), stated.mask_filter_value))
    if attention_bias is not None:
        masks.append(attention_bias)
    may_mask_all = attention_bias is not None or math.isinf(stated.mask_filter_value)
    scale = stated.scale or None
    result = attend(query, key, value, scale=scale, masks=masks, may_mask_all=may_mask_all)
    return merge_heads(result.output), key, value, result.masked


def _refuse(**inputs: Tensor | None) -> None:
    for name, given in inputs.items():
        if given is not None:
            raise DlcompError(f"the input {name} is not supported")


def _unpack(x: Tensor, what: str, heads: int, count: int) -> list[Tensor]:
    x = expect_shape(x, what, None, None, heads, count, None)
    return [build.transpose(arrays.entry(x, 3, i), [0, 2, 1, 3]) for i in range(count)]


def _visible_keys(mask: Tensor, batch: Size, keys: Size) -> Tensor:
    """The mask is flags; or where each entry's keys end, and perhaps then where they start."""
    if mask.rank == 2:
        return build.unsqueeze(build.less(0, expect_shape(mask, "the mask", None, keys)), [1, 2])
    if mask.rank != 1:
        return build.unsqueeze(build.less(0, expect_shape(mask, "the mask", None, None, keys)), [1])
    (count,) = mask.shape
    fits = sizes.maximum(sizes.equal(count, batch), sizes.equal(count, 2 * batch))
    build.check(fits, "a mask of {} positions for a batch of {} is not supported", count, batch)
    ends, starts = arrays.split(arrays.pad_end(mask, 0, 2 * batch), 0, [batch, batch])
    return arrays.all_of(length_mask(keys, ends), build.invert(length_mask(keys, starts)))
