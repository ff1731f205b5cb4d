"""Attention, and the operators that prepare its inputs."""

from typing import Literal

import numpy as np

from dlcomp.dialects.core import DType, Tensor, dtypes
from dlcomp.dialects.core.dtypes import BOOL, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import expect_shape, shape_of
from dlcomp.frontend.nn.attention import (
    angles_at,
    attend,
    extend_cache,
    length_mask,
    merge_heads,
    rotate,
    split_heads,
    window_masks,
)
from dlcomp.frontend.onnx.registry import importer


@importer("Attention", since=23)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    nonpad_kv_seqlen: Tensor | None = None,
    *,
    is_causal: bool = False,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: DType | None = None,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> tuple[Tensor, ...]:
    if min(left_window_size, right_window_size) < -1:
        raise DlcompError("left_window_size and right_window_size must be at least -1")
    is_merged = query.rank == 3
    query = _with_heads(query, q_num_heads, "q_num_heads")
    key, value = (_with_heads(x, kv_num_heads, "kv_num_heads") for x in (key, value))
    key, value, past = extend_cache(past_key, past_value, key, value)
    (batch, _, queries, _), keys = query.shape, key.shape[2]

    masks, lengths = [] if attn_mask is None else [_full_mask(attn_mask, key)], None
    if nonpad_kv_seqlen is not None:
        if past_key is not None:
            raise DlcompError("nonpad_kv_seqlen cannot be combined with past_key and past_value")
        lengths = expect_shape(nonpad_kv_seqlen, "nonpad_kv_seqlen", batch)
        masks.append(length_mask(keys, lengths))
    left = None if left_window_size < 0 else left_window_size
    right = 0 if is_causal else None if right_window_size < 0 else right_window_size
    window = window_masks(
        queries, keys, past if lengths is None else lengths - queries, left, right
    )

    result = attend(
        query,
        key,
        value,
        scale=scale,
        softcap=softcap,
        masks=masks + window,
        may_mask_all=bool(masks) or left is not None,
        softmax_type=softmax_precision,
    )
    stages = result.scores, result.capped, result.masked, result.probabilities
    output = merge_heads(result.output) if is_merged else result.output
    return output, key, value, stages[qk_matmul_output_mode]


def _with_heads(x: Tensor, heads: int | None, attribute: str) -> Tensor:
    if x.rank != 3:
        return expect_shape(x, "an input with an axis of heads", None, heads or None, None, None)
    if not heads:
        raise DlcompError(f"an input of rank 3 needs the attribute {attribute}")
    return split_heads(x, heads)


def _full_mask(mask: Tensor, key: Tensor) -> Tensor:
    """A mask that is too short hides the keys beyond its end."""
    keys = key.shape[2]
    mask = build.broadcast(mask, mask.shape or [keys])
    message = "attn_mask has {} columns, but there are only {} keys"
    build.check(sizes.less_equal(mask.shape[-1], keys), message, mask.shape[-1], keys)
    if mask.dtype == BOOL:
        return arrays.pad_end(mask, -1, keys, False)
    return arrays.pad_end(build.cast(mask, dtypes.working_type(key.dtype)), -1, keys, -np.inf)


@importer("RotaryEmbedding", since=23)
def rotary_embedding(
    x: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    position_ids: Tensor | None = None,
    *,
    interleaved: bool = False,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = _with_heads(x, num_heads if x.rank == 3 else None, "num_heads")
    cos, sin = cos_cache, sin_cache
    if position_ids is not None:
        cos, sin = angles_at(position_ids, cos, sin)
    rotated = rotary_embedding_dim or heads.shape[3]
    cos = expect_shape(cos, "the cosines", None, None, arrays.exact_quotient(rotated, 2, "a head"))
    turned = rotate(heads, cos, sin, interleaved=interleaved)
    return build.reshape(merge_heads(turned), x.shape) if x.rank == 3 else turned


@importer("TensorScatter", since=24)
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    write_indices: Tensor | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    if build.axis_index(axis, cache.rank) == 0:
        raise DlcompError("axis cannot be 0, which is the batch")
    cache, update = (arrays.move_axis(x, axis, 1) for x in (cache, update))
    (batch, capacity, *rest), length = cache.shape, shape_of(update, "update", cache.rank)[1]
    update = expect_shape(update, "update, with its sequence second,", batch, None, *rest)
    message = "cannot write {} entries to a cache of {}"
    build.check(sizes.less_equal(length, capacity), message, length, capacity)
    starts = build.full([batch], 0, INT64) if write_indices is None else write_indices
    last = capacity - length if mode == "linear" else sizes.LARGEST_SIZE
    starts = arrays.check_within(
        expect_shape(starts, "write_indices", batch), "write_indices", 0, last
    )
    places = build.rem(arrays.along(starts, 0, 2) + arrays.arange(length), capacity)
    rows = build.scatter(
        build.reshape(cache, [batch * capacity, *rest]),
        arrays.flatten(build.iota([batch, 1]) * capacity + places),
        build.reshape(update, [batch * length, *rest]),
    )
    return arrays.move_axis(build.reshape(rows, cache.shape), 1, axis)
