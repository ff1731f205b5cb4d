"""The attention operators of `com.microsoft`. They have no schemas in onnx to check types by."""

import math
from dataclasses import dataclass
from typing import Literal

from dlcomp.dialects.core import Tensor, dtypes
from dlcomp.dialects.core.dtypes import FLOAT32, INT64
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError, require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import exact_quotient, expect_shape, shape_of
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
from dlcomp.frontend.nn.normalization import rms_norm
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.operators.microsoft import DOMAIN
from dlcomp.frontend.onnx.operators.microsoft.matmul import matmul_integer_to_float
from dlcomp.frontend.onnx.registry import AttributeGroup, Ints, Node, importer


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
    kv_cache_bit_width: Literal[0] = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    v_quant_type: Literal["NONE"] = "NONE",
) -> tuple[Tensor | None, ...]:
    _refuse(k_scale=k_scale, v_scale=v_scale)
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
        build.narrow(key, 2, 0, keys),
        build.narrow(value, 2, 0, keys),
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


@importer("RotaryEmbedding", domain=DOMAIN)
def rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    *,
    interleaved: bool = False,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
    is_packed_batching: Literal[0] = 0,
) -> Tensor:
    if scale != 1:
        raise DlcompError(f"a scale of {scale} is not supported")
    pairs = shape_of(cos_cache, "cos_cache", 2)[1]
    heads = x
    if x.rank == 3:
        heads = split_heads(x, num_heads or exact_quotient(x.shape[2], 2 * pairs, "the features"))
    _, _, length, features = shape_of(heads, "the input", 4)
    rotated = rotary_embedding_dim or features
    build.check_equal(2 * pairs, rotated, "the features that cos_cache covers and those to rotate")
    positions = build.cast(position_ids, INT64)
    if positions.rank < 2:
        positions = build.reshape(positions, [1, 1]) + arrays.arange(length)
    turned = rotate(heads, *angles_at(positions, cos_cache, sin_cache), interleaved=interleaved)
    return build.reshape(merge_heads(turned), x.shape) if x.rank == 3 else turned
