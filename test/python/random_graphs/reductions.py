"""Steps that reduce: plainly, in a norm or softmax, and over sliding windows."""

from random_graphs.draft import F32, I64, ONE, per_run, require, volume
from random_graphs.pointwise import combine


def reduced(draft, operator, x, axes, keepdims=1):
    kept = [ONE if axis in axes else size for axis, size in enumerate(x.shape)]
    shape = [size for axis, size in enumerate(kept) if keepdims or axis not in axes]
    rounds = operator not in ("ReduceMax", "ReduceMin")
    return draft.op(operator, x, draft.ints(axes), shape=shape, rounds=rounds, keepdims=keepdims)


def reduce(draft, x):
    axes = sorted({draft.axis(x) for _ in range(draft.pick(1, 1, 2, 3))})
    operators = ["ReduceSum"] * x.is_float
    if min(volume(x.shape[axis] for axis in axes)) > 0:
        operators += ["ReduceMax", "ReduceMin"] + ["ReduceMean", "ReduceL2"] * x.is_float
    require(operators)
    return reduced(draft, draft.pick(*operators), x, axes, draft.pick(0, 1))


def arg_max(draft, x):
    at = draft.axis(x)
    require(x.exact and min(volume(x.shape)) > 0)
    operator = draft.pick("ArgMax", "ArgMin")
    return draft.op(operator, x, shape=x.resized(at, 1), dtype=I64, axis=at)


def running_sum(draft, x):
    require(x.dtype.itemsize > 1)
    flags = {"exclusive": draft.pick(0, 1), "reverse": draft.pick(0, 1)}
    return draft.op("CumSum", x, draft.ints(draft.axis(x)), **flags)


def _row_axis(draft, x):
    require(x.is_float and x.rank > 0 and min(volume(x.shape)) > 0)
    return x.rank - 1 if draft.chance(0.7) else draft.axis(x)


def _mostly(draft, axes, x):
    """Now and then another axis, which makes a composite's look-alike."""
    return [draft.axis(x)] if draft.chance(0.15) else axes


def softmax(draft, x):
    at = _row_axis(draft, x)
    if draft.chance(0.6):
        return draft.op(draft.pick("Softmax", "Softmax", "LogSoftmax"), x, axis=at)
    powers = draft.op("Exp", draft.op("Sub", x, reduced(draft, "ReduceMax", x, [at])))
    total = reduced(draft, "ReduceSum", powers, _mostly(draft, [at], x))
    return draft.op("Div", powers, total)


def layer_norm(draft, x):
    at = _row_axis(draft, x)
    scale, bias = (draft.weights(x.shape[at:], x.dtype) for _ in range(2))
    if draft.chance(0.5):
        return draft.op("LayerNormalization", x, scale, draft.pick(bias, None), axis=at)
    axes = [*range(at, x.rank)] if draft.chance(0.5) else [at]
    if draft.chance(0.6):  # Otherwise it is an RMS norm.
        x = draft.op("Sub", x, reduced(draft, "ReduceMean", x, _mostly(draft, axes, x)))
    squares = draft.op("Pow", x, 2) if draft.chance(0.5) else draft.op("Mul", x, x)
    spread = draft.op("Sqrt", draft.op("Add", reduced(draft, "ReduceMean", squares, axes), 1e-3))
    if draft.chance(0.5):
        return combine(draft, "Mul", draft.op("Mul", x, draft.op("Reciprocal", spread)), scale)
    return combine(draft, "Add", combine(draft, "Mul", draft.op("Div", x, spread), scale), bias)


def batch_norm(draft, x):
    require(x.is_float and x.rank > 1 and min(volume(x.shape)) > 0)
    scale, bias, mean = (draft.weights([x.shape[1].fixed], x.dtype) for _ in range(3))
    variance = draft.numbers.uniform(0.5, 2, x.shape[1].fixed)
    return draft.op("BatchNormalization", x, scale, bias, mean, variance)


def channel_norm(draft, x):
    require(x.dtype == F32 and x.rank > 2 and min(volume(x.shape)) > 0)
    channels = x.shape[1].fixed
    affine = [draft.weights([channels], F32) for _ in range(2)]
    if draft.chance(0.5):
        return draft.op("InstanceNormalization", x, *affine, epsilon=1e-2)
    groups = draft.pick(*(count for count in (1, 2, 3, 8) if channels % count == 0))
    return draft.op("GroupNormalization", x, *affine, num_groups=groups, epsilon=1e-2)


def sliding(draft, x, widths):
    """The attributes of a window over the spatial axes of `x`, and how often it fits on each."""
    require(3 <= x.rank <= 5 and min(volume(x.shape)) > 0)

    def choose():
        width, gap = draft.pick(*widths), draft.pick(1, 1, 1, 1, 2)
        low = draft.pick(0, width // 2, width // 2)
        return width, draft.pick(1, 1, 1, 2, 2, 3), gap, low, draft.pick(low, low, low, width // 2)

    shared, is_square = choose(), draft.chance(0.7)
    axes = [shared if is_square else choose() for _ in x.shape[2:]]
    counts = [per_run(_positions, size, *axis) for size, axis in zip(x.shape[2:], axes)]
    window, strides, dilations, lows, highs = zip(*axes)
    attributes = {"kernel_shape": window, "strides": strides, "dilations": dilations}
    return attributes | {"pads": lows + highs}, counts


def _positions(size, width, stride, gap, low, high):
    reach = (width - 1) * gap + 1
    require(size + low + high >= reach and size >= gap)  # No window is all padding.
    return (size + low + high - reach) // stride + 1


def pool(draft, x):
    require(x.is_float and x.dtype.itemsize <= 4)
    attributes, counts = sliding(draft, x, (1, 2, 2, 3, 3, 5))
    shape = [*x.shape[:2], *counts]
    match draft.pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "GlobalAveragePool"):
        case "MaxPool":
            return draft.op("MaxPool", x, shape=shape, rounds=False, **attributes)
        case "AveragePool":
            attributes["count_include_pad"] = draft.pick(0, 1)
            return draft.op("AveragePool", x, shape=shape, **attributes)
    return draft.op("GlobalAveragePool", x, shape=[*x.shape[:2], *[1] * len(counts)])


STEPS = {
    reduce: 5,
    arg_max: 1,
    running_sum: 1,
    softmax: 3,
    layer_norm: 3,
    batch_norm: 1,
    channel_norm: 1,
    pool: 3,
}
