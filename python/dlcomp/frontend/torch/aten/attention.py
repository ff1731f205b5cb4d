"""Scaled dot-product attention, in the form that PyTorch picks on a CPU when nothing drops out."""

from typing import Any

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn.attention import Attention, attend, window_masks
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.nn.reductions import log_sum_exp
from dlcomp.frontend.torch.aten.registry import Call, Results, aten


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
    _output, _log_sums, *form, scale = rest
    g, query, key, value = map(widen, (g, query, key, value))
    weights = _stages(query, key, value, *form, scale).probabilities  # type: ignore[call-arg]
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
