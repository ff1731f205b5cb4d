"""The gradients of elementwise ops and composites."""

import math

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.core.dtypes import working_type
from dlcomp.dialects.dlgraph import build, composites
from dlcomp.dialects.dlgraph import elementwise as ops
from dlcomp.dialects.dlgraph.host import Barrier
from dlcomp.dialects.dlgraph.marks import Watch
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.passes.autodiff.rules import Backward, Cotangents, gradient_rule
from dlcomp.passes.infra.matching import splat


def _times(g: Tensor, slope: Tensor) -> Tensor:
    """0 where `g` is, even if the slope is not finite, as in the branch that a `select` drops."""
    is_finite = build.less(build.absolute(slope), math.inf)
    return g * build.select(is_finite, slope, build.select(build.equal(g, 0), 0, slope))


@gradient_rule
def add(op: ops.Add, g: Tensor, _: Backward) -> Cotangents:
    yield from ((op.lhs, g), (op.rhs, g))


@gradient_rule
def sub(op: ops.Sub, g: Tensor, _: Backward) -> Cotangents:
    yield from ((op.lhs, g), (op.rhs, -g))


@gradient_rule
def mul(op: ops.Mul, g: Tensor, _: Backward) -> Cotangents:
    if op.lhs == op.rhs:
        yield op.lhs, g * op.lhs * 2
    else:
        yield from ((op.lhs, g * op.rhs), (op.rhs, g * op.lhs))


@gradient_rule
def div(op: ops.Div, g: Tensor, backward: Backward) -> Cotangents:
    inverse = 1 / op.rhs
    yield op.lhs, g * inverse if splat(op.rhs) else _times(g, inverse)
    if exponent := _logistic_exponent(op.rhs, backward):  # Step by step, exp would overflow.
        yield exponent, g * op.result * (inverse - 1)
    else:
        yield op.rhs, _times(g, -op.result * inverse)


def _logistic_exponent(divisor: Tensor, backward: Backward) -> Tensor | None:
    """The `u` of `1 + exp(u)`."""
    total = backward.producer(divisor, ops.Add)
    for one, other in [total.inputs, total.inputs[::-1]] if total else []:
        if splat(one) == 1 and (power := backward.producer(other, ops.Exp)):
            return power.input
    return None


@gradient_rule
def rem(op: ops.Rem, g: Tensor, _: Backward) -> Cotangents:
    yield from ((op.lhs, g), (op.rhs, _times(g, (op.result - op.lhs) / op.rhs)))


@gradient_rule
def power(op: ops.Pow, g: Tensor, _: Backward) -> Cotangents:
    base, exponent = op.inputs
    is_flat = build.bitwise_and(build.equal(exponent, 0), build.equal(base, 0))
    yield base, _times(g, exponent * build.power(base, build.select(is_flat, 1, exponent - 1)))
    yield exponent, _times(g, op.result * build.log(build.select(build.equal(base, 0), 1, base)))


@gradient_rule
def extreme(op: ops.Max | ops.Min, g: Tensor, _: Backward) -> Cotangents:
    """A tie is shared. Against a constant 0 it gives nothing, as is usual for ReLU."""
    for own, other in (op.inputs, op.inputs[::-1]):
        if splat(other) == 0:  # The result tells, so the operand need not be kept.
            yield own, build.select(build.equal(op.result, 0), 0, g)
        else:
            loses = build.less(own, other) if isinstance(op, ops.Max) else build.less(other, own)
            yield own, build.select(loses, 0, build.select(build.equal(own, other), g * 0.5, g))


@gradient_rule
def neg(op: ops.Neg, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, -g


@gradient_rule
def absolute(op: ops.Abs, g: Tensor, _: Backward) -> Cotangents:
    x = op.input
    yield x, build.select(build.less(x, 0), -g, build.select(build.equal(x, 0), 0, g))


@gradient_rule
def exp(op: ops.Exp, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, _times(g, op.result)


@gradient_rule
def expm1(op: ops.Expm1, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, _times(g, build.exp(op.input))


@gradient_rule
def log(op: ops.Log | ops.Log1p, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, _times(g, 1 / (op.input if isinstance(op, ops.Log) else op.input + 1))


@gradient_rule
def atan2(op: ops.Atan2, g: Tensor, _: Backward) -> Cotangents:
    y, x = op.inputs
    square = x * x + y * y
    yield from ((y, _times(g, x / square)), (x, _times(g, -y / square)))


@gradient_rule
def sqrt(op: ops.Sqrt, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, _times(g, 0.5 / op.result)


@gradient_rule
def erf(op: ops.Erf, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, g * build.exp(-op.input * op.input) * (2 / math.sqrt(math.pi))


@gradient_rule
def tanh(op: ops.Tanh, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, g * (1 - op.result * op.result)


@gradient_rule
def sin(op: ops.Sin, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, g * build.cos(op.input)


@gradient_rule
def cos(op: ops.Cos, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, -g * build.sin(op.input)


@gradient_rule
def select(op: ops.Select, g: Tensor, _: Backward) -> Cotangents:
    yield op.then, build.select(op.condition, g, 0)
    yield op.otherwise, build.select(op.condition, 0, g)


@gradient_rule
def same_number(op: ops.Cast | Widen | Watch, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, build.cast(g, op.input.dtype)


@gradient_rule
def barrier(op: Barrier, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, Barrier(g).build()


@gradient_rule
def softmax(op: composites.Softmax, g: Tensor, _: Backward) -> Cotangents:
    y = op.result
    yield op.input, y * (g - build.reduce(g * y, "sum", [op.axis], keepdims=True))


@gradient_rule
def log_softmax(op: composites.LogSoftmax, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, g - build.exp(op.result) * build.reduce(g, "sum", [op.axis], keepdims=True)


@gradient_rule
def normalise(op: composites.LayerNorm | composites.RmsNorm, g: Tensor, _: Backward) -> Cotangents:
    def mean(x: Tensor) -> Tensor:
        return build.mean(x, [op.axis], keepdims=True)

    x, y, g = (build.cast(t, working_type(t.dtype)) for t in (op.input, op.result, g))
    along = y * mean(g * y)
    if isinstance(op, composites.LayerNorm):
        x, g = x - build.exact_mean(x, [op.axis], keepdims=True), g - mean(g)
    scale = 1 / build.sqrt(mean(x * x) + op.epsilon)
    yield op.input, build.cast((g - along) * scale, op.input.dtype)


@gradient_rule
def gelu(op: composites.Gelu, g: Tensor, _: Backward) -> Cotangents:
    yield op.input, g * composites.GeluSlope(op.input).build()


@gradient_rule
def gelu_slope(op: composites.GeluSlope, g: Tensor, _: Backward) -> Cotangents:
    square = op.input * op.input
    yield op.input, g * build.exp(square * -0.5) * (2 - square) * (1 / math.sqrt(2 * math.pi))
