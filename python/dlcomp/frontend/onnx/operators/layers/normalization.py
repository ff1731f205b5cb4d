"""Normalizations."""

from dataclasses import dataclass
from typing import Literal

from dlcomp.dialects.core import DType, Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import require
from dlcomp.frontend.nn import normalization
from dlcomp.frontend.nn.arrays import raised, with_size
from dlcomp.frontend.nn.normalization import inverse_root_mean_square, per_channel, standardize
from dlcomp.frontend.nn.precision import in_working_type, widen
from dlcomp.frontend.onnx.registry import AttributeGroup, Ints, Node, importer


def _stashed(x: Tensor, stash_type: DType) -> Tensor:
    """In `stash_type`, unless that is less precise than the arithmetic would be anyway."""
    x = widen(x)
    require(dtypes.kind(stash_type) == "float", f"stash_type cannot be {stash_type}")
    return build.cast(x, stash_type) if stash_type.itemsize > x.dtype.itemsize else x


def _affine(y: Tensor, scale: Tensor, bias: Tensor | None = None) -> Tensor:
    """In the type of `scale`, rounded once."""
    y = build.cast(y, dtypes.working_type(scale.dtype)) * build.broadcast(widen(scale), y.shape)
    return build.cast(y if bias is None else y + build.broadcast(widen(bias), y.shape), scale.dtype)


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
        mean, variance = normalization.batch_statistics(data, others)
        updated = [_moving_average(*pair, momentum) for pair in zip(running, (mean, variance))]
        statistics = updated + [build.cast(x, running[0].dtype) for x in (mean, variance)]
    y = normalization.batch_norm(data, scale, bias, mean, variance, epsilon=epsilon)
    return [build.reshape(build.cast(y, x.dtype), x.shape), *statistics]


importer("InstanceNormalization", since=6)(normalization.instance_norm)


def _split_channels(x: Tensor, groups: int) -> Tensor:
    require(x.rank >= 2 and groups >= 1, f"{x.type} cannot have {groups} groups of channels")
    return build.reshape(x, with_size(x.shape, 1, groups, x.shape[1] // groups))


@importer("GroupNormalization", since=18)
def group_normalization_scaled_by_group(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5
) -> Tensor:
    groups = _split_channels(x, num_groups)
    return build.reshape(normalization.instance_norm(groups, scale, bias, epsilon=epsilon), x.shape)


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
    return y * per_channel(scale, x) + per_channel(bias, x)


@dataclass(frozen=True, kw_only=True)
class NormAttributes(AttributeGroup):
    axis: int = -1
    epsilon: float = 1e-5
    stash_type: DType = dtypes.FLOAT32


@importer("LayerNormalization", since=1)  # ONNX Runtime's optimizer writes it in any opset.
def layer_normalization(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, *, norm: NormAttributes, node: Node
) -> list[Tensor]:
    axis, data = build.axis_index(norm.axis, x.rank), _stashed(x, norm.stash_type)
    y = _affine(standardize(data, axis, norm.epsilon), scale, bias)
    if not any(node.outputs[1:]):
        return [y]
    mean = build.exact_mean(data, range(axis, x.rank), keepdims=True)
    inverse_deviation = inverse_root_mean_square(data - mean, axis, norm.epsilon)
    return [y, build.cast(mean, norm.stash_type), build.cast(inverse_deviation, norm.stash_type)]


@importer("RMSNormalization", since=23)
def rms_normalization(x: Tensor, scale: Tensor, *, norm: NormAttributes) -> Tensor:
    axis, data = build.axis_index(norm.axis, x.rank), _stashed(x, norm.stash_type)
    return _affine(standardize(data, axis, norm.epsilon, centre=False), scale)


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
