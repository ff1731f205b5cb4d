"""Normalisations. Each also gives the mean and the inverse deviation, for its gradient."""

from collections.abc import Sequence
from typing import Any

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.frontend.nn import normalization
from dlcomp.frontend.nn.normalization import per_channel
from dlcomp.frontend.torch.aten.registry import Call, Results, aten
from dlcomp.passes.graph.group_norm import group_statistics


def _affine(x: Tensor, scale: Tensor | None, bias: Tensor | None) -> Tensor:
    x = x if scale is None else x * build.cast(scale, x.dtype)
    return x if bias is None else x + build.cast(bias, x.dtype)


def _by_channel(x: Tensor, *parameters: Tensor | None) -> Tensor:
    return _affine(x, *(each and per_channel(each, x) for each in parameters))


def _statistics(x: Tensor, axis: int, epsilon: float) -> Results:
    def mean() -> Tensor:
        return build.exact_mean(x, range(axis, x.rank), keepdims=True)

    return [mean, lambda: normalization.inverse_root_mean_square(x - mean(), axis, epsilon)]


@aten("native_layer_norm")
def layer_norm(
    call: Call,
    x: Tensor,
    shape: Sequence[Size],
    scale: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
) -> Results:
    x, axis = call.widened(x), x.rank - len(shape)
    result = _affine(normalization.standardize(x, axis, epsilon), scale, bias)
    return [result, *_statistics(x, axis, epsilon)]


@aten("native_group_norm")
def group_norm(
    call: Call,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    batch: Size,
    channels: Size,
    pixels: Size,
    groups: int,
    epsilon: float,
) -> Results:
    x = call.widened(x)
    rows = build.reshape(x, [batch, groups, channels // groups * pixels])
    result = build.reshape(normalization.standardize(rows, 2, epsilon), x.shape)
    saved = _statistics(rows, 2, epsilon)
    if x.rank > 2 and x.dtype == FLOAT32 and isinstance(x.shape[1], int):
        saved = [*group_statistics(x, rows.shape, epsilon)]
    return [_by_channel(result, scale, bias), *saved]


@aten("_native_batch_norm_legit_functional")
def batch_norm(
    call: Call,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    is_training: bool,
    momentum: float,
    epsilon: float,
) -> Results:
    """The last two results are the new running statistics."""
    x, axes = call.widened(x), [0, *range(2, x.rank)]
    running = [call.widened(each) for each in (running_mean, running_variance) if each]
    mean, variance = normalization.batch_statistics(x, axes) if is_training else running
    scale, bias = (
        each or build.full(mean.shape, n, x.dtype) for each, n in [(scale, 1), (bias, 0)]
    )
    result = normalization.batch_norm(x, scale, bias, mean, variance, epsilon=epsilon)
    if not is_training:
        none = build.full([0], 0, x.dtype)
        return [result, none, none, *running]
    count = build.scalar(sizes.product(x.shape[axis] for axis in axes), x.dtype)
    seen = mean, variance * (count / (count - 1))
    updated = [old * (1 - momentum) + new * momentum for old, new in zip(running, seen)]
    return [result, mean, 1 / build.sqrt(variance + epsilon), *updated]


@aten("_native_batch_norm_legit_no_training")
def batch_norm_in_inference(call: Call, *arguments: Any) -> Results:
    x, scale, bias, mean, variance, momentum, epsilon = arguments
    return batch_norm(call, x, scale, bias, mean, variance, False, momentum, epsilon)


@aten("_native_batch_norm_legit.no_stats")
def batch_norm_without_running_statistics(call: Call, *arguments: Any) -> Results:
    x, scale, bias, is_training, momentum, epsilon = arguments
    return batch_norm(call, x, scale, bias, None, None, is_training, momentum, epsilon)
