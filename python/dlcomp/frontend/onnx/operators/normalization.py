"""Normalizations."""

from typing import Literal

from dlcomp.dialects.core import dtypes
from dlcomp.dialects.core.dtypes import DType
from dlcomp.dialects.core.tensor import Tensor
from dlcomp.dialects.dlgraph import build, composites
from dlcomp.errors import require
from dlcomp.frontend.nn.arrays import lead, merge_from, raised, with_size
from dlcomp.frontend.nn.precision import in_working_type, widen
from dlcomp.frontend.onnx.registry import Ints, Node, importer


def standardize(x: Tensor, axis: int, epsilon: float, *, centre: bool = True) -> Tensor:
    """Gives the axes from `axis` on, taken together, a mean square of 1, and a mean of 0."""
    rows, norm = merge_from(x, axis), composites.LayerNorm if centre else composites.RmsNorm
    return build.reshape(norm(rows, rows.rank - 1, epsilon).build(), x.shape)


def inverse_root_mean_square(x: Tensor, axis: int, epsilon: float) -> Tensor:
    """Over the axes from `axis` on, which are kept."""
    axes = range(build.axis_index(axis, x.rank), x.rank)
    return 1 / build.sqrt(build.mean(x * x, axes, keepdims=True) + epsilon)


def _stashed(x: Tensor, stash_type: DType) -> Tensor:
    """In `stash_type`, unless that is less precise than the arithmetic would be anyway."""
    x = widen(x)
    require(dtypes.kind(stash_type) == "float", f"stash_type cannot be {stash_type}")
    return build.cast(x, stash_type) if stash_type.itemsize > x.dtype.itemsize else x


def _affine(y: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor:
    """In the type of `scale`, rounded once."""
    y = build.cast(y, dtypes.working_type(scale.dtype)) * build.broadcast(widen(scale), y.shape)
    return build.cast(y if bias is None else y + build.broadcast(widen(bias), y.shape), scale.dtype)


def _per_channel(parameter: Tensor, x: Tensor) -> Tensor:
    require(x.rank >= 2 and parameter.rank >= 1, f"{parameter.type} is not per channel of {x.type}")
    build.check_equal(x.shape[1], parameter.shape[0], "the channels of the input and a parameter")
    return lead(build.cast(parameter, x.dtype), x.rank - 1)


@in_working_type
def _moving_average(old: Tensor, new: Tensor, momentum: float) -> Tensor:
    return old * momentum + build.cast(new, old.dtype) * (1 - momentum)


@importer("BatchNormalization", since=7)
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: bool = True,
    training_mode: bool = False,
    node: Node,
) -> list[Tensor]:
    data = widen(build.unsqueeze(x, [1]) if x.rank == 1 else x)
    statistics = []
    # Before opset 14, it is asking for the statistics that selects training.
    if training_mode if node.opset >= 14 else any(node.outputs[1:]):
        others = [0, *range(2, data.rank)] if spatial else [0]
        running = mean, variance
        mean = build.exact_mean(data, others)
        centred = data - _per_channel(mean, data)
        variance = build.mean(centred * centred, others)
        updated = [_moving_average(*pair, momentum) for pair in zip(running, (mean, variance))]
        statistics = updated + [build.cast(x, running[0].dtype) for x in (mean, variance)]
    scale, bias, mean, variance = (_per_channel(p, data) for p in (scale, bias, mean, variance))
    y = (data - mean) * (scale / build.sqrt(variance + epsilon)) + bias
    return [build.reshape(build.cast(y, x.dtype), x.shape), *statistics]


@importer("InstanceNormalization", since=6)
@in_working_type
def instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    return standardize(x, 2, epsilon) * _per_channel(scale, x) + _per_channel(bias, x)


def _split_channels(x: Tensor, groups: int) -> Tensor:
    require(x.rank >= 2 and groups >= 1, f"{x.type} cannot have {groups} groups of channels")
    return build.reshape(x, with_size(x.shape, 1, groups, x.shape[1] // groups))


@importer("GroupNormalization", since=18)
def group_normalization_scaled_by_group(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5
) -> Tensor:
    groups = _split_channels(x, num_groups)
    return build.reshape(instance_normalization(groups, scale, bias, epsilon=epsilon), x.shape)


@importer("GroupNormalization", since=21)
@in_working_type
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: DType = dtypes.FLOAT32,
) -> Tensor:
    groups = standardize(_split_channels(_stashed(x, stash_type), num_groups), 2, epsilon)
    y = build.cast(build.reshape(groups, x.shape), x.dtype)
    return y * _per_channel(scale, x) + _per_channel(bias, x)


@importer("LayerNormalization", since=1)  # ONNX Runtime's optimizer writes it in any opset.
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: DType = dtypes.FLOAT32,
    node: Node,
) -> list[Tensor]:
    axis, data = build.axis_index(axis, x.rank), _stashed(x, stash_type)
    y = _affine(standardize(data, axis, epsilon), scale, bias)
    if not any(node.outputs[1:]):
        return [y]
    mean = build.exact_mean(data, range(axis, x.rank), keepdims=True)
    inverse_deviation = inverse_root_mean_square(data - mean, axis, epsilon)
    return [y, build.cast(mean, stash_type), build.cast(inverse_deviation, stash_type)]


@importer("RMSNormalization", since=23)
def rms_normalization(
    x: Tensor,
    scale: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: DType = dtypes.FLOAT32,
) -> Tensor:
    y = standardize(_stashed(x, stash_type), build.axis_index(axis, x.rank), epsilon, centre=False)
    return _affine(y, scale)


@importer("MeanVarianceNormalization", since=9)
@in_working_type
def mean_variance_normalization(
    x: Tensor, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9
) -> Tensor:
    """onnx's function body takes only float32, and its variance cancels if the mean is large."""
    centred = x - build.exact_mean(x, axes or None, keepdims=True)
    variance = build.mean(centred * centred, axes or None, keepdims=True)
    return centred / (build.sqrt(variance) + epsilon)


@importer("LpNormalization")
@in_working_type
def lp_normalization(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    total = build.reduce(build.absolute(x) if p == 1 else x * x, "sum", [axis], keepdims=True)
    return build.select(build.equal(total, 0), 0, x / (total if p == 1 else build.sqrt(total)))


@importer("LRN")
@in_working_type
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    require(x.rank >= 2 and size >= 1, f"{x.type} has no window of {size} channels")
    none, ones = [0] * x.rank, [1] * (x.rank - 1)
    squares = build.pad(x * x, with_size(none, 1, (size - 1) // 2), with_size(none, 1, size // 2))
    total = build.window(squares, "sum", [size, *ones[1:]], ones, ones)
    return x * raised(total * (alpha / size) + bias, -beta)
