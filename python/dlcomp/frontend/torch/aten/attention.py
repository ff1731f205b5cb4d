"""Scaled dot-product attention, in the form that PyTorch picks on a CPU when nothing drops out."""

import math
from typing import Any

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.attention import AttentionGradient
from dlcomp.dialects.dlgraph.movement import static
from dlcomp.dialects.dlgraph.paged_cache import FEATURE_STEP
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.attention import Attention, as_bias, attend, window_masks
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.nn.reductions import log_sum_exp
from dlcomp.frontend.torch.aten.registry import Call, Results, aten
from dlcomp.passes.infra.matching import unbroadcast

_SWAPPED = 0, 2, 1, 3
"""Heads and tokens."""


def _stages(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout: float,
    is_causal: bool,
    mask: Tensor | None,
    scale: float | None,
) -> Attention:
    require(dropout == 0, "it drops out weights")
    masks = window_masks(query.shape[2], key.shape[2], 0, None, 0) if is_causal else []
    masks += [mask] if mask else []
    return attend(widen(query), key, value, scale=scale, masks=masks, may_mask_all=bool(mask))


@aten("_scaled_dot_product_flash_attention_for_cpu")
def attention(call: Call, *arguments: Any) -> Results:
    stages = _stages(*arguments)
    return [stages.output, lambda: log_sum_exp(stages.masked, [3])]


@aten("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    call: Call, g: Tensor, query: Tensor, key: Tensor, value: Tensor, *rest: Any
) -> Results:
    """The probabilities are computed again: to keep them would take memory for each pair."""
    _output, _log_sums, dropout, is_causal, mask, scale = rest
    g, query, key, value = map(widen, (g, query, key, value))
    is_static = all(isinstance(n, int) and n > 0 for n in (*query.shape[1::2], key.shape[1]))
    is_static &= isinstance(scale, int | float | None)
    if is_static and query.dtype == FLOAT32 and dropout == 0:
        return _in_one_kernel(g, query, key, value, is_causal, mask, scale)
    weights = _stages(query, key, value, dropout, is_causal, mask, scale).probabilities
    (batch, heads, _, features), groups = query.shape, key.shape[1]
    g, query, weights = (
        build.reshape(x, [batch, groups, heads // groups, *x.shape[2:]])
        for x in (g, query, weights)
    )
    of_weights = build.contract("bgmqf,bgkf->bgmqk", g, value)
    scale = 1 / build.sqrt(build.scalar(features, g.dtype)) if scale is None else scale
    # `g * output` has the same sum, but would not cancel exactly where one key has all the weight.
    mean = build.reduce(weights * of_weights, "sum", [4], keepdims=True)
    of_scores = weights * (of_weights - mean) * scale
    return [
        build.contract("bgmqk,bgkf->bgmqf", of_scores, key),
        build.contract("bgmqk,bgmqf->bgkf", of_scores, query),
        build.contract("bgmqk,bgmqf->bgkf", weights, g),
    ]


def _in_one_kernel(
    g: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    is_causal: bool,
    mask: Tensor | None,
    scale: float | None,
) -> Results:
    (batch, heads, queries, _), (_, groups, keys, _) = query.shape, key.shape
    (features,) = static(query.shape[3:])
    wide, padded = (sizes.ceildiv(n, FEATURE_STEP) * FEATURE_STEP for n in (features, queries))
    bias = as_bias(unbroadcast(mask), FLOAT32) if mask else build.scalar(0, FLOAT32)
    given = zip((1, 1, 1, 1, *bias.shape)[-4:], (batch, heads, queries, keys))
    shape = [1 if size == 1 else whole for size, whole in given]
    bias = build.broadcast(bias, arrays.with_size(shape, 2, queries))
    bias = arrays.pad_end(arrays.move_axis(bias, 2, 3), 3, padded, -math.inf)
    query, key, value, g = (
        arrays.pad_end(build.transpose(x, _SWAPPED), 3, wide) for x in (query, key, value, g)
    )
    scale = features**-0.5 if scale is None else float(scale)
    joined = AttentionGradient(query, key, value, g, bias, scale, is_causal).build()
    pieces = arrays.split(joined, 0, [batch * n * heads * wide for n in (queries, keys, keys)])

    def summed(piece: Tensor, tokens: Size, count: Size) -> Tensor:
        members = build.reshape(piece, [batch, tokens, count, heads // count, wide])
        total = build.reduce(members, "sum", [3]) if count != heads else members
        total = build.reshape(total, [batch, tokens, count, wide])
        return build.transpose(build.narrow(total, 3, 0, features), _SWAPPED)

    return [*map(summed, pieces, (queries, keys, keys), (heads, groups, groups))]
