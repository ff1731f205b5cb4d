"""Scaled dot-result attention and rotary embeddings, on [batch, heads, sequence, features]."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dlcomp.dialects.core import DType, Tensor
from dlcomp.dialects.core.dtypes import BOOL
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.arrays import exact_quotient, expect_shape, shape_of
from dlcomp.frontend.nn.precision import widen


@dataclass(frozen=True)
class Attention:
    """The result, and the stages before it, which are [batch, heads, queries, keys]."""

    scores: Tensor
    capped: Tensor
    masked: Tensor
    probabilities: Tensor
    output: Tensor


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    scale: float | None = None,
    softcap: float = 0.0,
    masks: Sequence[Tensor] = (),
    may_mask_all: bool = False,
    sink: Tensor | None = None,
    softmax_type: DType | None = None,
) -> Attention:
    """Consecutive heads of `query` share one of `key` and `value`, if those have fewer.

    A boolean mask tells which keys a query sees; any other is added to the scores. With
    `may_mask_all`, a query that sees no key gives zeros. `sink` is one more score for each head,
    of a key without a value.
    """
    batch, heads, queries, features = shape_of(query, "the query", 4)
    key = expect_shape(key, "the key", batch, None, None, features)
    _, groups, keys, _ = key.shape
    value = expect_shape(value, "the value", batch, groups, keys, None)
    dtype, shape = query.dtype, (batch, heads, queries, keys)
    query, key, value = (widen(build.cast(x, dtype)) for x in (query, key, value))

    def per_head(equation: str, lhs: Tensor, rhs: Tensor) -> Tensor:
        if heads == groups:
            return build.contract(equation.replace("m", ""), lhs, rhs)
        members = exact_quotient(heads, groups, "the heads of the query")
        grouped = build.reshape(lhs, [batch, groups, members, *lhs.shape[2:]])
        result = build.contract(equation, grouped, rhs)
        return build.reshape(result, [batch, heads, *result.shape[3:]])

    multiplier = 1 / build.sqrt(build.scalar(features, query.dtype)) if scale is None else scale
    scores = per_head("bgmqf,bgkf->bgmqk", query, key) * multiplier
    capped = build.tanh(scores / softcap) * softcap if softcap > 0 else scores
    bias = arrays.total([as_bias(mask, scores.dtype) for mask in masks]) if masks else None
    masked = capped if bias is None else capped + build.broadcast(bias, shape)

    logits = build.cast(masked, softmax_type or masked.dtype)
    if sink is not None:
        column = arrays.along(build.cast(sink, logits.dtype), 1, 4)
        logits = build.concat([logits, build.broadcast(column, [*shape[:3], 1])], 3)
    probabilities = build.cast(build.narrow(Softmax(logits, 3).build(), 3, 0, keys), scores.dtype)
    output = per_head("bgmqk,bgkf->bgmqf", probabilities, value)
    if bias is not None and may_mask_all:
        is_blind = build.equal(build.reduce(bias, "max", [-1], keepdims=True), -np.inf)
        probabilities, output = (
            build.select(build.broadcast(is_blind, x.shape), 0, x) for x in (probabilities, output)
        )
    return Attention(
        *(build.cast(x, dtype) for x in (scores, capped, masked, probabilities, output))
    )


def as_bias(mask: Tensor, dtype: DType) -> Tensor:
    if mask.dtype == BOOL:
        return build.select(mask, build.scalar(0, dtype), -np.inf)
    return build.cast(mask, dtype)


def window_masks(
    queries: Size, keys: Size, offset: Size | Tensor, left: int | None, right: int | None
) -> list[Tensor]:
    """Query `i` sees the keys from `offset + i - left` to `offset + i + right`.

    None is no limit. A tensor gives an offset for each entry of the batch.
    """
    start = arrays.along(offset, 0, 4) if isinstance(offset, Tensor) else offset
    ahead = arrays.arange(keys) - (build.iota([queries, 1]) + start)
    limits = ((-ahead, left), (ahead, right))
    return [build.less_equal(distance, most) for distance, most in limits if most is not None]


def length_mask(keys: Size, lengths: Tensor) -> Tensor:
    """Each entry of the batch sees its first `lengths` keys."""
    return build.less(arrays.arange(keys, lengths.dtype), arrays.along(lengths, 0, 4))


def split_heads(x: Tensor, heads: Size) -> Tensor:
    """From [batch, sequence, heads * features]."""
    batch, length, hidden = shape_of(x, "an input whose heads are side by side", 3)
    features = exact_quotient(hidden, heads, "the features of all heads")
    return build.transpose(build.reshape(x, [batch, length, heads, features]), [0, 2, 1, 3])


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, length, features = x.shape
    return build.reshape(build.transpose(x, [0, 2, 1, 3]), [batch, length, heads * features])


def extend_cache(
    past_key: Tensor | None, past_value: Tensor | None, key: Tensor, value: Tensor
) -> tuple[Tensor, Tensor, Size]:
    """All keys and values so far, and how many of them are past."""
    if past_key is None and past_value is None:
        return key, value, 0
    if past_key is None or past_value is None:
        raise DlcompError("past_key and past_value must be given together")
    key, value = build.concat([past_key, key], 2), build.concat([past_value, value], 2)
    return key, value, past_key.shape[2]


def rotate(x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool) -> Tensor:
    """RoPE: rotates pairs of the first features by angles given as [batch, sequence, pairs]."""
    *outer, features = x.shape
    pairs = shape_of(cos, "the cosines", 3)[2]
    sin = expect_shape(sin, "the sines", None, None, pairs)
    message = "cannot rotate {} pairs in a head of {} features"
    build.check(sizes.less_equal(2 * pairs, features), message, pairs, features)
    cos, sin = (
        build.broadcast(build.unsqueeze(widen(t), [1]), [*outer, pairs]) for t in (cos, sin)
    )
    starts, step = ((0, 1), 2) if interleaved else ((0, pairs), 1)
    real, imaginary = (widen(build.narrow(x, 3, start, pairs, step)) for start in starts)
    turned = [cos * real - sin * imaginary, sin * real + cos * imaginary]
    joined = arrays.stack(turned, 4) if interleaved else build.concat(turned, 3)
    joined = build.cast(build.reshape(joined, [*outer, 2 * pairs]), x.dtype)
    if features == 2 * pairs:
        return joined
    return build.concat([joined, build.narrow(x, 3, 2 * pairs, features - 2 * pairs)], 3)


def angles_at(positions: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of the two tables at `positions`."""
    sin = expect_shape(sin, "sin_cache", *shape_of(cos, "cos_cache", 2))
    positions = arrays.check_within(positions, "the positions", 0, cos.shape[0] - 1)
    return arrays.take(cos, positions), arrays.take(sin, positions)
