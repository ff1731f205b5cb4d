"""The layers of networks. Images are [batch, channels, ...], and weights are laid out as ONNX's."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dlcomp.dialects.core import DType, Tensor, dtypes
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import require
from dlcomp.frontend.nn import activations, arrays, convolution, normalization, pooling, random
from dlcomp.frontend.nn.precision import widen
from dlcomp.frontend.nn.reductions import shifted_log_sum
from dlcomp.frontend.nn.windows import Geometry, Sliding
from dlcomp.frontend.tracing.tracer import operation
from dlcomp.frontend.tracing.values import (
    checked_dtype,
    dtype_of,
    floating,
    promoted,
    shape_from,
    tensor,
)
from dlcomp.ops.indexing import take
from dlcomp.ops.random import uniform_from

PerAxis = int | Sequence[int]


def _activation(function: Callable[..., Tensor]) -> Callable[..., Any]:
    return operation(lambda x: function(*floating(x)), keeps_weak=True)


relu = operation(lambda x: activations.relu(tensor(x)), keeps_weak=True)
sigmoid, silu, softplus = map(
    _activation, (activations.sigmoid, activations.swish, activations.softplus)
)


@operation
def leaky_relu(x: Any, slope: float = 0.01) -> Tensor:
    (x,) = floating(x)
    return build.select(build.less(0, x), x, x * slope)


@operation
def elu(x: Any, alpha: float = 1.0) -> Tensor:
    return activations.elu(*floating(x), alpha=alpha)


@operation
def gelu(x: Any, approximate: bool = False) -> Tensor:
    return activations.gelu(*floating(x), approximate="tanh" if approximate else "none")


@operation
def softmax(x: Any, axis: int = -1) -> Tensor:
    return activations.softmax(*floating(x), axis=axis)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    shift, total = shifted_log_sum(wide := widen(x), [build.axis_index(axis, x.rank)])
    return build.cast(wide - shift - total, x.dtype)


@operation
def log_softmax(x: Any, axis: int = -1) -> Tensor:
    return _log_softmax(floating(x)[0], axis)


def _affine(x: Tensor, scale: Any, bias: Any, dtype: DType) -> Tensor:
    """`x` is what an array of `dtype` became in the working type. The result is rounded once."""
    for parameter, combine in ((scale, build.mul), (bias, build.add)):
        if parameter is not None:
            dtype = promoted(build.scalar(0, dtype), parameter)[0].dtype
            x = combine(*promoted(x, parameter))
    return build.cast(x, dtype)


@operation
def linear(x: Any, weight: Any, bias: Any = None) -> Tensor:
    """`x @ weight + bias`: the weight is [inputs, outputs]."""
    x, weight = promoted(x, weight)
    return _affine(build.matmul(widen(x), widen(weight)), None, bias, x.dtype)


@operation
def layer_norm(x: Any, scale: Any = None, bias: Any = None, epsilon: float = 1e-5) -> Tensor:
    """Over the last axis."""
    (x,) = floating(x)
    y = normalization.standardize(widen(x), build.axis_index(-1, x.rank), epsilon)
    return _affine(y, scale, bias, x.dtype)


@operation
def rms_norm(x: Any, scale: Any = None, epsilon: float = 1e-6) -> Tensor:
    (x,) = floating(x)
    y = normalization.standardize(widen(x), build.axis_index(-1, x.rank), epsilon, centre=False)
    return _affine(y, scale, None, x.dtype)


@operation
def batch_norm(
    x: Any, scale: Any, bias: Any, mean: Any = None, variance: Any = None, epsilon: float = 1e-5
) -> Tensor:
    """Without `mean` and `variance`, it takes those of the batch."""
    require((mean is None) == (variance is None), "give both the mean and the variance, or neither")
    x, *parameters = floating(x, scale, bias, *([] if mean is None else [mean, variance]))
    data = widen(build.unsqueeze(x, [1]) if x.rank == 1 else x)
    if mean is None:
        parameters += normalization.batch_statistics(data, [0, *range(2, data.rank)])
    y = normalization.batch_norm(data, *parameters, epsilon=epsilon)
    return build.reshape(build.cast(y, x.dtype), x.shape)


def _each(value: PerAxis, count: int) -> tuple[int, ...]:
    return tuple(map(int, value)) if isinstance(value, Sequence) else (int(value),) * count


def _geometry(x: Tensor, stride: PerAxis, padding: PerAxis | str, dilation: PerAxis) -> Geometry:
    """`padding` is "same", "valid", or for each axis a number or a pair."""
    count = x.rank - 2
    require(count >= 1, f"expected [batch, channels, ...], not {x.type}")
    strides, dilations = _each(stride, count), _each(dilation, count)
    if isinstance(padding, str):
        require(padding.lower() in ("same", "valid"), f"there is no padding {padding!r}")
        return Geometry(strides, dilations, "same" if padding.lower() == "same" else ())
    widths: Any = padding if isinstance(padding, Sequence) else [padding] * count
    pairs = [_each(width, 2) for width in widths]
    return Geometry(strides, dilations, tuple(x for side in zip(*pairs) for x in side))


def _convolution(layer: Callable[..., Tensor]) -> Callable[..., Any]:
    @operation
    def convolve(
        x: Any,
        weight: Any,
        bias: Any = None,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> Tensor:
        x, weight, *given = promoted(x, weight, *([] if bias is None else [bias]))
        geometry = _geometry(x, stride, padding, dilation)
        return layer(x, weight, given[0] if given else None, geometry, groups)

    return convolve


conv, conv_transpose = _convolution(convolution.conv), _convolution(convolution.conv_transpose)
conv1d = conv2d = conv


def _window(x: Tensor, window: PerAxis, stride: PerAxis | None, padding: PerAxis | str) -> Sliding:
    geometry = _geometry(x, window if stride is None else stride, padding, 1)
    return Sliding.over(x, _each(window, x.rank - 2), geometry)


@operation
def max_pool(
    x: Any, window: PerAxis, stride: PerAxis | None = None, padding: PerAxis | str = 0
) -> Tensor:
    """By default the windows do not overlap."""
    x = tensor(x)
    return pooling.max_pool(x, _window(x, window, stride, padding))


@operation
def avg_pool(
    x: Any, window: PerAxis, stride: PerAxis | None = None, padding: PerAxis | str = 0
) -> Tensor:
    """The padding counts as zeros."""
    (x,) = floating(x)
    return pooling.average_pool(x, _window(x, window, stride, padding), count_include_pad=True)


def embedding(table: Any, indices: Any) -> Any:
    return take(table, indices, axis=0)


@operation
def attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """On [..., tokens, width]. A mask of bools says what may be seen; one of floats is added."""
    q, k, v = map(widen, given := floating(query, key, value))
    require(min(q.rank, k.rank, v.rank) >= 2, "attention needs arrays of [..., tokens, width]")
    scores = build.matmul(q, arrays.move_axis(k, -1, -2))
    scores *= 1 / build.sqrt(build.scalar(q.shape[-1], q.dtype)) if scale is None else scale
    seen = []
    if mask is not None and dtype_of(mask) != dtypes.BOOL:
        scores = scores + (bias := tensor(mask, q.dtype))
        seen.append(build.invert(build.equal(bias, -math.inf)))
    elif mask is not None:
        seen.append(tensor(mask))
    if causal:
        rows, columns = (build.iota(scores.shape[-2:], axis) for axis in (0, 1))
        seen.append(build.less_equal(columns, rows))
    if mask is None:
        scores = build.select(seen[0], scores, -math.inf) if causal else scores
        return build.cast(build.matmul(activations.softmax(scores), v), given[0].dtype)
    # A query that sees no key gives 0. Its softmax must not be NaN, or the gradients would be.
    is_seen = build.unsqueeze(both := arrays.all_of(*seen), range(scores.rank - both.rank))
    sees_any = build.reduce(is_seen, "max", [-1], keepdims=True)
    hidden = build.select(sees_any, build.scalar(-math.inf, q.dtype), 0)
    output = build.matmul(activations.softmax(build.select(is_seen, scores, hidden)), v)
    return build.cast(build.select(sees_any, output, 0), given[0].dtype)


@operation
def dropout(x: Any, rate: float, key: Any = None) -> Tensor:
    """Without a key of `ops.random`, each run draws anew."""
    (values,) = floating(x)
    working = dtypes.working_type(values.dtype)
    noise = None if key is None else uniform_from(key, values.shape, working)
    return random.dropout(values, tensor(rate), noise=noise)[0]


def _is_class(labels: Any, classes: Any) -> Tensor:
    require(dtypes.kind(dtype_of(labels)) in ("signed", "unsigned"), "the labels must be integers")
    checked = arrays.check_within(tensor(labels), "a label", 0, classes - 1)
    return build.equal(build.unsqueeze(checked, [-1]), build.iota([classes]))


@operation
def one_hot(labels: Any, classes: Any, dtype: Any = np.float32) -> Tensor:
    return build.cast(_is_class(labels, *shape_from(classes)), checked_dtype(dtype))


@operation
def cross_entropy(logits: Any, labels: Any) -> Tensor:
    """The mean loss. The classes are along the last axis; `labels` are indices or probabilities."""
    (x,) = floating(logits)
    logs = _log_softmax(widen(x), -1)
    if dtypes.kind(dtype_of(labels)) == "float":
        terms = logs * arrays.expect_shape(tensor(labels, logs.dtype), "the labels", *x.shape)
    else:
        labels = arrays.expect_shape(tensor(labels), "the labels", *x.shape[:-1])
        terms = build.select(_is_class(labels, x.shape[-1]), logs, 0)
    total = build.reduce(terms, "sum", None)
    return build.cast(-total / sizes.product(x.shape[:-1]), x.dtype)
