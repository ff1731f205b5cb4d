"""Batch, instance, layer and RMS normalization."""

from collections.abc import Sequence

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build, composites
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import lead, merge_from
from dlcomp.frontend.nn.precision import in_working_type


def standardize(x: Tensor, axis: int, epsilon: float, *, centre: bool = True) -> Tensor:
    """Layer norm over the axes from `axis` on, without scale or bias. RMS norm unless `centre`."""
    rows, norm = merge_from(x, axis), composites.LayerNorm if centre else composites.RmsNorm
    return build.reshape(norm(rows, rows.rank - 1, epsilon).build(), x.shape)


@in_working_type
def rms_norm(x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
    """Along the last axis."""
    return standardize(x, x.rank - 1, epsilon, centre=False) * scale


def inverse_root_mean_square(x: Tensor, axis: int, epsilon: float) -> Tensor:
    """Over the axes from `axis` on, which are kept."""
    axes = range(build.axis_index(axis, x.rank), x.rank)
    return 1 / build.sqrt(build.mean(x * x, axes, keepdims=True) + epsilon)


def per_channel(parameter: Tensor, x: Tensor) -> Tensor:
    """`parameter`, shaped to broadcast along axis 1 of `x`."""
    require(x.rank >= 2 and parameter.rank >= 1, f"{parameter.type} is not per channel of {x.type}")
    build.check_equal(x.shape[1], parameter.shape[0], "the channels of the input and a parameter")
    return lead(build.cast(parameter, x.dtype), x.rank - 1)


@in_working_type
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    return standardize(x, 2, epsilon) * per_channel(scale, x) + per_channel(bias, x)


def batch_statistics(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance over `axes`, which leave out the channels."""
    mean = build.exact_mean(x, axes)
    centred = x - per_channel(mean, x)
    return mean, build.mean(centred * centred, axes)


def batch_norm(x: Tensor, *parameters: Tensor, epsilon: float) -> Tensor:
    """The `parameters` are the scale, the bias, the mean and the variance of each channel."""
    scale, bias, mean, variance = (per_channel(each, x) for each in parameters)
    return (x - mean) * (scale / build.sqrt(variance + epsilon)) + bias
