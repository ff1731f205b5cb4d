"""Attention with grouped queries, and the caches of keys and values that it keeps."""

import math
from dataclasses import dataclass
from typing import Literal

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.core.dtypes import FLOAT32, INT8, INT32, INT64, UINT8
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import exact_quotient, expect_shape, shape_of
from dlcomp.frontend.nn.attention import (
    angles_at,
    attend,
    length_mask,
    merge_heads,
    rotate,
    split_heads,
    window_masks,
)
from dlcomp.frontend.nn.conversion import round_and_saturate, unpack_bits
from dlcomp.frontend.nn.normalization import rms_norm
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.registry import Node, importer

Granularity = Literal["NONE", "PER_TENSOR", "PER_CHANNEL"]
_NIBBLE_ZERO = 8


@dataclass(frozen=True)
class _CacheCoding:
    """How a cache holds [batch, heads, tokens, features]: as is, or scaled to 8 or 4 bits."""

    scale: Tensor | None
    bits: int

    @staticmethod
    def of(
        granularity: Granularity, scale: Tensor | None, bits: int, new: Tensor
    ) -> "_CacheCoding":
        if granularity == "NONE" or scale is None:
            require(
                granularity == "NONE" and not scale, "a quantized cache needs a type and a scale"
            )
            return _CacheCoding(None, 0)
        shape = [new.shape[1], 1, new.shape[3]] if granularity == "PER_CHANNEL" else []
        build.check_equal(sizes.product(scale.shape), sizes.product(shape), "the cache's scales")
        return _CacheCoding(build.reshape(widen(scale), shape), bits)

    def encode(self, x: Tensor) -> Tensor:
        if self.scale is None:
            return x
        steps = widen(x) * (1 / self.scale)
        if self.bits != 4:
            return round_and_saturate(steps, INT8)
        codes = build.minimum(
            round_and_saturate(steps, UINT8, build.scalar(_NIBBLE_ZERO, FLOAT32)), 15
        )
        pairs = exact_quotient(x.shape[3], 2, "the features of a head")
        return build.narrow(codes, 3, 0, pairs, 2) + build.narrow(codes, 3, 1, pairs, 2) * 16

    def decode(self, cache: Tensor, like: Tensor) -> Tensor:
        if self.scale is None:
            return cache
        codes = unpack_bits(cache, 4) - _NIBBLE_ZERO if self.bits == 4 else build.cast(cache, INT32)
        return build.cast(build.cast(codes, FLOAT32) * self.scale, like.dtype)


@importer("GroupQueryAttention", domain=DOMAIN)
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    seqlens_k: Tensor,
    total_sequence_length: Tensor,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    query_seqlens: Tensor | None = None,
    *,
    node: Node,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: bool = True,
    local_window_size: int = -1,
    smooth_softmax: int = -1,
    do_rotary: bool = False,
    rotary_interleaved: bool = False,
    qk_output: Literal[0, 1, 2] = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float = 0.0,
    k_norm_epsilon: float = 0.0,
    sliding_window_cache: bool = False,
    kv_cache_bit_width: Literal[0, 4, 8] = 0,
    k_quant_type: Granularity = "NONE",
    v_quant_type: Granularity = "NONE",
) -> tuple[Tensor | None, ...]:
    if key is None and value is None:
        heads = [num_heads, kv_num_heads, kv_num_heads]
        query, key, value = arrays.split(split_heads(query, sum(heads)), 1, heads)
    elif key is None or value is None:
        raise DlcompError("key and value must be given together")
    else:
        query = split_heads(query, num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    batch, _, queries, features = query.shape
    key, value = (
        expect_shape(x, "key and value", batch, None, key.shape[2], features) for x in (key, value)
    )
    new = key.shape[2]  # With none, the cache is another layer's, and has these tokens already.
    fits = sizes.maximum(sizes.equal(new, queries), sizes.equal(new, 0) * (past_key is not None))
    build.check(fits, "the key has {} tokens, but the query has {}", new, queries)

    # Each entry of the batch has `starts` tokens in the cache, and will have `ends`.
    keys = build.item(total_sequence_length)
    last = arrays.check_within(build.reshape(seqlens_k, [batch]), "seqlens_k", 0, keys - 1)
    ends = last + 1
    fresh = build.minimum(ends, queries) if query_seqlens is None else query_seqlens
    fresh = arrays.check_within(
        expect_shape(fresh, "query_seqlens", batch), "query_seqlens", 0, queries
    )
    cached = 0 if past_key is None else shape_of(past_key, "past_key", 4)[2]
    what = "the numbers of past tokens"
    starts = arrays.check_within(ends - fresh, what, 0, keys if sliding_window_cache else cached)
    kept = starts
    if new != queries and not sliding_window_cache:
        kept = arrays.check_within(ends - build.minimum(fresh, new), what, 0, cached)
    key, value = (arrays.pad_end(x, 2, queries) for x in (key, value))
    if q_norm_weight is not None and k_norm_weight is not None:
        query = rms_norm(query, q_norm_weight, q_norm_epsilon or qk_norm_epsilon)
        key = rms_norm(key, k_norm_weight, k_norm_epsilon or qk_norm_epsilon)
    require((q_norm_weight is None) == (k_norm_weight is None), "the two norms come together")

    if do_rotary:
        if cos_cache is None or sin_cache is None:
            raise DlcompError("do_rotary needs the inputs cos_cache and sin_cache")
        positions = arrays.along(starts, 0, 2) + arrays.arange(queries)
        if position_ids is not None:
            given = expect_shape(build.cast(position_ids, INT64), "position_ids", batch, queries)
            is_prompt = sizes.equal(keys, queries) * (query_seqlens is None)
            counted = arrays.take(arrays.flatten(given), build.scalar(0, INT64)) + positions
            positions = build.select(build.scalar(is_prompt, dtypes.BOOL), counted, given)
        angles = angles_at(positions, cos_cache, sin_cache)
        query, key = (rotate(x, *angles, interleaved=rotary_interleaved) for x in (query, key))
    key_coding = _CacheCoding.of(k_quant_type, k_scale, kv_cache_bit_width, key)
    value_coding = _CacheCoding.of(v_quant_type, v_scale, kv_cache_bit_width, value)
    key, value = key_coding.encode(key), value_coding.encode(value)
    for past in filter(None, [past_key, past_value] * (k_quant_type != "NONE")):
        require(
            past.dtype == key.dtype, f"a quantized cache must be of {key.dtype}, not {past.dtype}"
        )
    capacity, shared, evicted = sizes.maximum(keys, cached), node.shared_inputs, None
    if sliding_window_cache:
        require(
            local_window_size > 0 and not attention_bias, "a windowed cache takes only a window"
        )
        build.check_equal(new, queries, "the tokens of the key and of the query")
        # From here on, positions count from the oldest token that the cache has.
        oldest, next_oldest = (_oldest_cached(x, cached, local_window_size) for x in (starts, ends))
        kept, starts, ends, evicted = (x - oldest for x in (starts, starts, ends, next_oldest))
        capacity, keys, shared = cached + queries, cached + queries, ()
    key, value = (
        _update_cache(past, added, kept, ends, keys)
        if past is not None and number in shared
        else _write_cache(past, added, kept, ends, capacity)
        for number, past, added in ((3, past_key, key), (4, past_value, value))
    )

    if not causal and local_window_size >= 0:
        raise DlcompError("local_window_size needs causal attention")
    left = local_window_size - 1 if local_window_size >= 0 else None
    masks = [
        length_mask(keys, ends),
        *window_masks(queries, keys, starts, left, 0 if causal else None),
    ]
    if attention_bias is not None:
        masks.append(attention_bias)
    if head_sink is None and smooth_softmax == 1:
        head_sink = build.full([num_heads], 0, query.dtype)
    result = attend(
        query,
        key_coding.decode(build.narrow(key, 2, 0, keys), query),
        value_coding.decode(build.narrow(value, 2, 0, keys), query),
        scale=scale or None,
        softcap=softcap,
        masks=masks,
        may_mask_all=left is not None or attention_bias is not None,
        sink=head_sink,
    )
    scores = build.select(build.equal(result.masked, -math.inf), 0, result.masked)
    stage = (None, scores, result.probabilities)[qk_output]
    if evicted is not None:
        rows = build.minimum(
            arrays.along(evicted, 0, 2) + arrays.arange(cached, evicted.dtype), keys - 1
        )
        key, value = (_rows_of_each(x, build.cast(rows, INT64)) for x in (key, value))
    return merge_heads(result.output), key, value, stage


def _oldest_cached(tokens: Tensor, capacity: Size, window: int) -> Tensor:
    """A full windowed cache evicts all that the window has left, at once."""
    build.check(
        sizes.less_equal(window, capacity), "a cache of {} is less than the window", capacity
    )
    step = capacity - window + 1
    return (build.maximum(tokens - capacity, 0) + (step - 1)) / step * step


def _rows_of_each(cache: Tensor, rows: Tensor) -> Tensor:
    """`rows` are [batch, count]."""
    return arrays.move_axis(arrays.take_each(arrays.move_axis(cache, 2, 1), rows, 1), 1, 2)


def _update_cache(past: Tensor, new: Tensor, starts: Tensor, ends: Tensor, keys: Size) -> Tensor:
    """Writes only `new`, from `starts` up to `ends`, as ONNX Runtime does in a shared buffer."""
    batch, heads, count, features = new.shape
    room = expect_shape(past, "past_key and past_value", batch, heads, None, features).shape[2]
    build.check(sizes.less_equal(keys, room), "{} tokens do not fit in a cache of {}", keys, room)
    positions = arrays.along(starts, 0, 3) + arrays.arange(count)
    rows = (build.iota([batch, 1, 1]) * heads + build.iota([heads, 1])) * room + positions
    rows = build.select(build.less(positions, arrays.along(ends, 0, 3)), rows, -1)
    updates = build.reshape(build.cast(new, past.dtype), [batch * heads * count, features])
    whole = build.reshape(past, [batch * heads * room, features])
    return build.reshape(build.scatter(whole, arrays.flatten(rows), updates), past.shape)


def _write_cache(
    past: Tensor | None, new: Tensor, starts: Tensor, ends: Tensor, capacity: Size
) -> Tensor:
    """`past` up to `starts`, then `new` up to `ends`, then zeros."""
    batch, heads, _, features = new.shape
    rows = build.maximum(arrays.arange(capacity) - arrays.along(starts, 0, 2), 0)
    placed = _rows_of_each(new, rows)

    def before(limits: Tensor) -> Tensor:
        return build.less(build.iota([capacity, 1]), arrays.along(limits, 0, 4))

    placed = build.select(before(ends), placed, 0)
    if past is None:
        return placed
    past = expect_shape(past, "past_key and past_value", batch, heads, None, features)
    return build.select(before(starts), arrays.pad_end(past, 2, capacity), placed)
