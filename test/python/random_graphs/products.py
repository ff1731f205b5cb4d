"""Steps that multiply: matrices, attention and convolutions, with what usually follows them."""

import math

import ml_dtypes
import numpy as np

from random_graphs.draft import BF16, BOOL, F16, F32, I64, ONE, per_run, require, volume
from random_graphs.movement import permuted, reshaped
from random_graphs.pointwise import activation, combine, common_shape
from random_graphs.reductions import batch_norm, sliding

COLUMNS = (1, 2, 3, 5, 8, 15, 16, 17, 24, 32, 33, 48, 64, 65, 100, 128)
FEATURES = (1, 2, 3, 4, 7, 8, 12, 16, 16, 24, 32, 32, 33, 48, 64, 64, 96, 128)


def times(draft, x, y):
    batches = (draft.like(z, shape=z.shape[:-2]) for z in (x, y))
    shape = (*common_shape(*batches), *x.shape[-2:-1], *y.shape[1:][-1:])
    return draft.op("MatMul", x, y, shape=shape)


def _matrix(draft, x, columns, batch=()):
    depth = x.shape[-1]
    return draft.weights([*batch, depth, columns], x.dtype, 1 / math.sqrt(max(*depth, 1)))


def _linear(draft, x, columns):
    y = times(draft, x, _matrix(draft, x, columns))
    return draft.op("Add", y, draft.weights([columns], x.dtype)) if draft.chance(0.6) else y


def matmul(draft, x):
    require(x.rank > 0 and x.dtype.itemsize > 1)
    columns = draft.extent(*COLUMNS) if draft.chance(0.3) else draft.pick(*COLUMNS)
    match draft.pick(*["linear"] * 4, "batched", "batched", "left", "gram", "vector"):
        case "linear":
            y = _linear(draft, x, columns)
            return activation(draft, y) if x.is_float and draft.chance(0.4) else y
        case "batched":
            batch = [size if draft.chance(0.8) else ONE for size in x.shape[:-2]]
            return times(draft, x, _matrix(draft, x, columns, batch))
        case "vector":
            return times(draft, x, draft.weights(x.shape[-1:], x.dtype, 0.3))
        case "left":
            require(x.rank > 1)
            return times(draft, draft.weights([columns, x.shape[-2]], x.dtype, 0.3), x)
    require(x.rank > 1)
    return times(draft, x, permuted(draft, x, [*range(x.rank - 2), x.rank - 1, x.rank - 2]))


def flattened_linear(draft, x):
    """As PyTorch traces one: a matmul of two matrices, between views."""
    require(x.rank > 2 and x.is_float)
    rows = reshaped(draft, x, [volume(x.shape[:-1]), x.shape[-1]])
    y = _linear(draft, rows, columns := draft.pick(*COLUMNS))
    sizes = draft.op("Shape", x, shape=[x.rank - 1], dtype=I64, end=-1)
    target = draft.op("Concat", sizes, draft.ints([columns]), shape=[x.rank], axis=0)
    shape = [*x.shape[:-1], columns]
    return draft.op("Reshape", y, target, shape=shape, rounds=False, allowzero=1)


def regroupable(draft, x):
    """A product among constants that a compiler is tempted to move, some of them extreme."""
    require(x.rank > 1 and x.dtype == F32 and min(volume(x.shape)) > 0)
    depth = x.shape[-1].fixed
    require(depth <= 128)

    def constant():
        return draft.pick(0.3, -3.7, 1e5, -1e5, 1e-20, 1e20, 2.0**-40, 12582912.0)

    x = draft.op("Mul", x, constant()) if draft.chance(0.3) else x
    differences = np.eye(depth) - np.eye(depth, k=1)
    matrix = draft.constant(differences, F32) if draft.chance(0.4) else _matrix(draft, x, depth)
    y = times(draft, x, matrix)
    for _ in range(draft.pick(1, 2, 3)):
        operator = draft.pick("Add", "Sub", "Mul", "Div", "MatMul")
        if operator == "MatMul":
            y = times(draft, y, _matrix(draft, y, draft.pick(1, 2, depth)))
        else:
            y = draft.op(operator, y, constant())
    return y


def gemm(draft, x):
    require(x.rank == 2 and x.is_float and min(volume(x.shape)) > 0)
    flip_a, flip_b, columns = draft.pick(0, 0, 1), draft.pick(0, 1), draft.pick(*COLUMNS)
    rows, depth = x.shape[::-1] if flip_a else x.shape
    y = draft.weights([columns, depth] if flip_b else [depth, columns], x.dtype, 0.3)
    bias = draft.weights(draft.pick([columns], [rows, 1], [rows, columns]), x.dtype)
    scales = {"alpha": draft.pick(1.0, 0.5), "beta": draft.pick(1.0, -2.0)}
    flips = {"transA": flip_a, "transB": flip_b}
    return draft.op("Gemm", x, y, bias, shape=[rows, columns], **flips, **scales)


def gated(draft, x):
    """Two products of one input."""
    require(x.rank > 1 and x.is_float)
    columns = draft.pick(*COLUMNS)
    gate = activation(draft, _linear(draft, x, columns))
    return draft.op("Mul", gate, _linear(draft, x, columns))


def attention(draft, x):
    require(x.rank == 3 and x.dtype in (F32, F16, BF16) and min(volume(x.shape)) > 0)
    (batch, length, _), heads = x.shape, draft.pick(1, 2, 3)
    depth, is_projected = draft.pick(3, 8, 16, 20, 32, 64), draft.chance(0.4)
    keys = length if is_projected or draft.chance(0.5) else draft.extent(1, 5, 16, 37, 70)

    def operand(count, perm, is_query=False):
        if not is_projected and not is_query:
            return permuted(draft, draft.input([batch, count, heads, depth], x.dtype), perm)
        flat = _linear(draft, x, heads * depth)
        return permuted(draft, reshaped(draft, flat, [batch, count, heads, depth]), perm)

    query, key = operand(length, [0, 2, 1, 3], is_query=True), operand(keys, [0, 2, 3, 1])
    if draft.chance(0.5):
        scores = draft.op("Div", times(draft, query, key), math.sqrt(depth))
    else:
        scores = times(draft, *(draft.op("Mul", y, depth**-0.25) for y in (query, key)))
    mask_shape = draft.pick([batch, 1, 1, keys], [length, keys], [1, heads, length, keys])
    match draft.pick("none", "added", "added", "selected"):
        case "added":
            scores = draft.op("Add", scores, draft.weights(mask_shape, x.dtype))
        case "selected":
            mask, low = (
                draft.weights(mask_shape, BOOL),
                draft.pick(-1e4, ml_dtypes.finfo(x.dtype).min),
            )
            hidden = draft.constant(low, x.dtype)
            scores = draft.op("Where", mask, scores, hidden, shape=scores.shape, dtype=x.dtype)
    mixed = times(draft, draft.op("Softmax", scores, axis=-1), operand(keys, [0, 2, 1, 3]))
    return reshaped(draft, permuted(draft, mixed, [0, 2, 1, 3]), [batch, length, heads * depth])


def grouping(draft, channels):
    """The number of groups and of features."""
    groups = draft.pick(1, 1, 1, channels, draft.pick(2, 3, 4))
    require(channels % groups == 0)
    if groups == channels > 1:
        return groups, channels * draft.pick(1, 1, 1, 2)
    return groups, groups * max(1, draft.pick(channels, *FEATURES) // groups)


def conv(draft, x):
    require(x.dtype in (F32, F16, BF16))
    attributes, counts = sliding(draft, x, (1, 1, 1, 2, 3, 3, 3, 3, 5, 7))
    channels, window = x.shape[1].fixed, attributes["kernel_shape"]
    groups, features = grouping(draft, channels)
    scale = 1 / math.sqrt(channels // groups * math.prod(window))
    weights = draft.weights([features, channels // groups, *window], x.dtype, scale)
    bias = draft.weights([features], x.dtype) if draft.chance(0.6) else None
    shape = [x.shape[0], features, *counts]
    y = draft.op("Conv", x, weights, bias, shape=shape, group=groups, **attributes)
    y = batch_norm(draft, y) if draft.chance(0.3) else y
    if draft.chance(0.3):
        y = combine(draft, "Add", y, x if x.shape == y.shape else draft.input(y.shape, x.dtype))
    return activation(draft, y) if draft.chance(0.5) else y


def wide_conv(draft, x):
    """The kind that Winograd's algorithm is for."""
    require(x.dtype == F32 and x.rank == 4 and min(volume(x.shape)) > 0)
    channels, features = x.shape[1].fixed, draft.pick(48, 64, 64, 65, 96)
    pad = draft.pick(0, 1, 1) if min(min(size) for size in x.shape[2:]) > 2 else 1
    weights = draft.sample([features, channels, 3, 3], F32, 1 / math.sqrt(9 * channels))
    counts = [per_run(lambda n: n + 2 * pad - 2, size) for size in x.shape[2:]]
    shape, bias = [x.shape[0], features, *counts], draft.weights([features], F32)
    y = draft.op("Conv", x, weights, bias, shape=shape, pads=[pad] * 4)
    y = combine(draft, "Add", y, x) if x.shape == y.shape and draft.chance(0.5) else y
    return activation(draft, y) if draft.chance(0.5) else y


def conv_transpose(draft, x):
    require(x.dtype == F32 and x.rank in (3, 4) and min(volume(x.shape)) > 0)
    channels, axes = x.shape[1].fixed, x.rank - 2
    groups, features = grouping(draft, channels)
    width, stride, low = draft.pick((2, 2, 0), (3, 2, 1), (4, 2, 1), (3, 1, 1), (5, 3, 0))
    weights = draft.sample([channels, features // groups, *[width] * axes], F32, 0.2)
    counts = [per_run(lambda n: (n - 1) * stride + width - 2 * low, size) for size in x.shape[2:]]
    attributes = {"strides": [stride] * axes, "pads": [low] * 2 * axes, "group": groups}
    return draft.op(
        "ConvTranspose", x, weights, shape=[x.shape[0], features, *counts], **attributes
    )


STEPS = {
    matmul: 7,
    flattened_linear: 2,
    regroupable: 2,
    gemm: 3,
    gated: 1,
    attention: 1,
    conv: 3,
    conv_transpose: 1,
}
