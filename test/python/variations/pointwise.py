"""Recipes for operators that work element by element, or along axes."""

import numpy as np
from onnx import helper

from variations.draw import DTYPES, recipe


def named(d, *inputs, **others):
    return dict(zip((formal.name for formal in d.schema.inputs), inputs), **others)


@recipe(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Expm1 Floor Identity"
    " IsNaN Log Log1p Neg Not Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt"
    " Tan Tanh HardSwish Mish Celu Elu Gelu HardSigmoid IsInf LeakyRelu Selu Shrink Swish"
    " ThresholdedRelu NonZero Size"
)
def unary(d):
    if d.operator == "Shrink" and d.dtype.kind != "f":
        return named(d, d.tensor(d.shape()), bias=1.0, lambd=1.5)
    numbers = {name: d.maybe(0.3, 2.0) for name in ("alpha", "beta", "gamma", "bias", "lambd")}
    flags = {"detect_negative": d.flag(), "detect_positive": d.flag()}
    return named(d, d.wild(d.shape()), **numbers, **flags, approximate=d.maybe("tanh"))


def broadcasting(d, count):
    shape = d.shape()
    return [d.wild(d.narrowed(shape)) for _ in range(count)]


@recipe(
    "Add Sub Mul And Or Xor BitwiseAnd BitwiseOr BitwiseXor Equal Less LessOrEqual Greater"
    " GreaterOrEqual"
)
def binary(d):
    return named(d, *broadcasting(d, 2))


@recipe("Div Mod")
def division(d):
    a, b = broadcasting(d, 2)
    if d.dtype.kind == "f":
        return named(d, a, b, fmod=1)
    return named(d, a, np.where((b == 0) | (b == -1), 3, b), fmod=d.flag())


@recipe("Pow")
def power(d):
    shape, dtype = d.shape(), d.type_of(1) if d.opset >= 12 else d.dtype
    exponent = d.tensor(d.narrowed(shape), dtype)
    if d.dtype.kind != "f":
        return named(d, d.tensor(shape), np.floor(np.abs(exponent)).astype(dtype))
    if d.chance():
        exponent = np.array(d.choice([0, 0.5, 1, 2, 3, -1, -2, -0.5])).astype(dtype)
    return named(d, d.wild(d.narrowed(shape)), exponent)


@recipe("BitShift")
def shift(d):
    shape, direction = d.shape(), d.choice(["LEFT", "RIGHT"])
    counts = d.numbers.integers(0, 8 * d.dtype.itemsize, d.narrowed(shape), d.dtype)
    return named(d, d.wild(d.narrowed(shape)), counts, direction=direction)


@recipe("Max Min Sum Mean")
def variadic(d):
    count, shape = d.randint(1, 4), d.shape()
    return named(d, broadcasting(d, count) if d.opset >= 8 else [d.wild(shape)] * count)


@recipe("Where")
def where(d):
    shape, dtype = d.shape(), d.type_of(1)
    return named(d, *(d.wild(d.narrowed(shape), x) for x in ("?", dtype, dtype)))


@recipe("PRelu")
def prelu(d):
    shape = d.shape()
    return named(d, d.wild(shape), d.tensor(d.narrowed(shape)))


@recipe("Clip")
def clip(d):
    return named(d, d.wild(d.shape()), min=d.maybe(d.tensor([])), max=d.maybe(d.tensor([])))


@recipe("Cast CastLike")
def cast(d):
    to, shape = d.choice([*DTYPES.values()]), d.shape()
    is_bounded = d.dtype.kind == "f" and to.kind in "iu"
    x = np.abs(d.tensor(shape)) * 20 if is_bounded else d.wild(shape)
    return named(d, x, d.tensor(d.shape(), to), to=helper.np_dtype_to_tensor_dtype(to))


@recipe(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd"
    " ReduceSum ReduceSumSquare"
)
def reduction(d):
    if "Log" in d.operator and d.dtype.kind != "f":
        d.dtype = "f4"
    if d.operator == "ReduceSumSquare" and d.dtype.kind == "u":
        d.dtype = "i4"  # The reference widens them.
    shape = d.shape()
    x = d.wild(shape) if d.operator in ("ReduceMax", "ReduceMin") else d.tensor(shape)
    if d.operator == "ReduceLogSum":
        x = np.abs(x) + 1
    if x.dtype.kind != "f" and d.operator == "ReduceProd":
        x = np.sign(x)
    axes = d.maybe(d.axes(len(shape), least=0))
    if not axes and "axes" in d.schema.attributes:
        axes = None
    return named(d, x, axes=axes, keepdims=d.flag(), noop_with_empty_axes=d.flag())


@recipe("ArgMax ArgMin")
def index_of_extreme(d):
    x = d.tensor(d.shape(1, least=1))
    return named(d, np.round(x), axis=d.axis(x.ndim), keepdims=d.flag(), select_last_index=d.flag())


@recipe("Softmax LogSoftmax Hardmax LpNormalization")
def along_an_axis(d):
    if d.opset < 13 and d.operator != "LpNormalization":
        d.dtype = "f4"  # The reference does not flatten, and ONNX Runtime lacks other types.
    x = d.tensor(d.shape(2)) * d.choice([1, 1, 50])
    return named(d, x, axis=d.maybe(d.axis(x.ndim)), p=d.maybe(1, 2))


@recipe("CumSum CumProd LogCumSumExp")
def cumulative(d):
    x = d.tensor(d.shape(1))
    axis = np.array(d.axis(x.ndim), d.choice(["i4", "i8"]))
    return named(d, x, axis, exclusive=d.flag(), reverse=d.flag())


@recipe("TopK")
def top_k(d):
    x = d.tensor(d.shape(1, least=1))
    axis = d.axis(x.ndim)
    k = d.randint(d.opset < 10, x.shape[axis])
    x = np.round(x) if d.chance() else x
    return named(d, x, [k], k=k, axis=axis, largest=d.flag(), outputs=2)


@recipe("Unique")
def unique(d):
    x = d.tensor(d.shape(1), "i1").clip(0, 2).astype(d.dtype)
    return named(d, x, axis=d.maybe(d.axis(x.ndim)), sorted=d.flag(), outputs=d.randint(1, 4))


@recipe("BatchNormalization InstanceNormalization GroupNormalization")
def per_channel(d):
    shape, groups = d.shape(3, 5), d.randint(1, 3)
    shape[1] = d.size(1) * groups
    parameters = [d.positive(shape[1:2]) for _ in range(4)]
    return named(d, d.tensor(shape), *parameters, epsilon=d.maybe(0.1), num_groups=groups)


@recipe("LayerNormalization RMSNormalization")
def over_trailing_axes(d):
    shape = [d.size(), *d.shape(0, 3, least=1)]
    axis = d.axis(len(shape))
    scale, bias = (d.tensor(d.narrowed(shape) if d.chance(0.3) else shape[axis:]) for _ in "sb")
    inputs = d.tensor(shape), scale, d.maybe(bias)
    return named(d, *inputs, axis=axis, epsilon=d.maybe(0.1), outputs=d.choice([1, 1, 2, 3]))


@recipe("MeanVarianceNormalization")
def mean_variance(d):
    axes = d.maybe(sorted(d.sample(range(4), 2)))
    return named(d, d.tensor(d.shape(4, least=2)), axes=axes, epsilon=d.maybe(0.1))


@recipe("LRN")
def local_response(d):
    numbers = {name: d.maybe(0.5, 2.0) for name in ("alpha", "beta", "bias")}
    return named(d, d.tensor(d.shape(4)), size=d.choice([1, 3, 5]), **numbers)


@recipe("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d):
    batch, classes, *rest = shape = d.shape(2, least=1)
    labels = d.numbers.integers(0, classes, [batch, *rest], d.choice(["i4", "i8"]))
    inputs = d.tensor(shape), labels, d.maybe(d.positive([classes]))
    reduction = d.maybe("none", "sum", "mean")
    return named(d, *inputs, ignore_index=d.maybe(0, -100), reduction=reduction, outputs=2)


@recipe("QuantizeLinear DequantizeLinear")
def linear_quantization(d):
    shape, block = d.shape(1), d.maybe(2, 3) if d.opset >= 21 else None
    axis, narrow = d.axis(len(shape)), d.choice(["i1", "u1", "i2", "u2"][: 2 + 2 * (d.opset >= 21)])
    each = d.choice([[], [shape[axis]]]) if d.opset >= 13 else []
    if block:
        each = list(shape)
        each[axis] = -(-shape[axis] // block)
    x = d.tensor(shape, "f4") * 99 if d.operator == "QuantizeLinear" else d.wild(shape, narrow)
    inputs = x, d.positive(each, "f4"), d.maybe(d.wild(each, narrow))
    return named(d, *inputs, axis=axis, block_size=block)


@recipe("DynamicQuantizeLinear")
def dynamic_quantization(d):
    return named(d, d.tensor(d.shape()) * d.choice([0, 1, 9]) + d.choice([0, 9, -9]), outputs=3)
