"""Finds composite ops in the decomposed forms that exporters write."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import ml_dtypes
from mlir import ir
from numpy.polynomial import Polynomial

from dlcomp.dialects.core import Ints, Op, Tensor, current_context, dtypes, producer
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph import elementwise as ops
from dlcomp.dialects.dlgraph.composites import Gelu, GeluTanh, LayerNorm, RmsNorm, Softmax
from dlcomp.dialects.dlgraph.movement import Broadcast, Reshape
from dlcomp.dialects.dlgraph.reductions import Reduce
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.infra.matching import either_way, is_splat, splat, unrepeated
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

_ROUNDINGS = 2
"""How many units in the last place a constant may be from its ideal value."""
_POLYNOMIAL_DEPTH = 6

composites = Patterns("dlgraph", needs=Liberty.ROUNDING)


@register_pass("recognise-composites")
def recognise_composites(root: ir.Operation) -> None:
    """Replaces decomposed layer norm, RMS norm, softmax and GELU by one op each."""
    composites.apply(root)


def _is_near(found: Sequence[float], ideal: Sequence[float], like: Tensor) -> bool:
    if dtypes.kind(like.dtype) != "float" or len(found) != len(ideal):
        return False
    tolerance = _ROUNDINGS * dtypes.epsilon(like.dtype)
    return all(math.isclose(a, b, rel_tol=tolerance) for a, b in zip(found, ideal, strict=True))


def _without_reshapes(tensor: Tensor) -> Tensor:
    while reshape := producer(tensor, Reshape):
        tensor = reshape.input
    return tensor


def _per_row(tensor: Tensor) -> tuple[Tensor, Ints] | None:
    """If `tensor` repeats one value along some adjacent axes: those values, and the axes."""
    if (repeat := producer(tensor, Broadcast)) is None:
        return None
    small = repeat.source_shape
    axes = tuple(axis for axis, size in enumerate(repeat.shape) if small[axis] != size)
    if not axes or any(size != 1 for size in small[axes[0] : axes[-1] + 1]):
        return None
    return _without_reshapes(repeat.input), axes


def _reduced(tensor: Tensor, kind: str, axes: Ints) -> Tensor | None:
    """What `tensor` is the reduction of, along `axes` and any axes of size 1."""
    op = producer(_without_reshapes(tensor), Reduce)
    if op is None or op.kind != kind:
        return None
    return op.input if tuple(a for a in op.axes if op.input.shape[a] != 1) == axes else None


def _scaled(tensor: Tensor) -> tuple[Tensor, float] | None:
    """`x` and `c`, if `tensor` is `x * c`."""
    if (quotient := producer(tensor, ops.Div)) and (divisor := splat(quotient.rhs)):
        return quotient.lhs, 1 / divisor
    for x, other in either_way(producer(tensor, ops.Mul)):
        if (factor := splat(other)) is not None:
            return x, factor
    return None


def _averaged(tensor: Tensor, axes: Ints) -> Tensor | None:
    """What `tensor` is the mean of."""
    if (scaled := _scaled(_without_reshapes(tensor))) and (x := _reduced(scaled[0], "sum", axes)):
        count = sizes.product(x.shape[axis] for axis in axes)
        if isinstance(count, int) and _is_near([scaled[1] * count], [1], x):
            return x
    quotient = producer(_without_reshapes(tensor), ops.Div)
    if quotient and (x := _reduced(quotient.lhs, "sum", axes)):
        return x if _as_size(quotient.rhs) == sizes.product(x.shape[a] for a in axes) else None
    return None


def _as_size(tensor: Tensor) -> Size | None:
    """The dynamic size that each element of a float tensor is."""
    cast = producer(unrepeated(tensor), ops.Cast)
    if cast is None or dtypes.working_type(cast.dtype) != cast.dtype:
        return None
    contents = current_context().analysis.contents(unrepeated(cast.input).value)
    return None if contents is None or contents.size != 1 else contents.item()


def _quotients(op: ops.Div | ops.Mul) -> Iterator[tuple[Tensor, Tensor, Ints]]:
    """The ways to read `op` as a tensor divided by one value per row."""
    if isinstance(op, ops.Div):
        if row := _per_row(op.rhs):
            yield op.lhs, *row
        return
    for dividend, other in either_way(op):
        if row := _per_row(other):
            if (inverse := producer(row[0], ops.Div)) and is_splat(inverse.lhs, 1):
                yield dividend, _without_reshapes(inverse.rhs), row[1]
            elif (power := producer(row[0], ops.Pow)) and is_splat(power.rhs, -0.5):
                yield dividend, build.sqrt(power.lhs), row[1]


def _along(x: Tensor, axes: Ints, composite: Callable[[Tensor, int], Op]) -> Tensor | None:
    if dtypes.kind(x.dtype) != "float":
        return None
    first, end = axes[0], axes[-1] + 1
    merged = (*x.shape[:first], sizes.product(x.shape[first:end]), *x.shape[end:])
    return build.reshape(composite(build.reshape(x, merged), first).build(), x.shape)


def _radicand(tensor: Tensor) -> Tensor | None:
    if (power := producer(tensor, ops.Pow)) and is_splat(power.rhs, 0.5):
        return power.lhs
    return root.input if (root := producer(tensor, ops.Sqrt)) else None


def _normalised(op: ops.Div | ops.Mul) -> Iterator[tuple[Tensor, Ints, float]]:
    """The ways to read `op` as x / sqrt(mean(x * x) + epsilon): x, the axes and epsilon."""
    for x, divisor, axes in _quotients(op):
        if (radicand := _radicand(divisor)) is None:
            continue
        for power, other in either_way(producer(_without_reshapes(radicand), ops.Add)):
            squares, epsilon = _averaged(power, axes), splat(other)
            square = squares and producer(squares, ops.Mul)
            if square and square.lhs == square.rhs == x and epsilon is not None:
                yield x, axes, epsilon


@composites.pattern
def normalisation(op: ops.Div | ops.Mul) -> Tensor | None:
    """x / sqrt(mean(x * x) + epsilon) = rms_norm(x), or layer_norm(y) if x = y - mean(y)"""
    if (found := next(_normalised(op), None)) is None:
        return None
    x, axes, epsilon = found
    difference = producer(x, ops.Sub)
    mean = difference and _per_row(difference.rhs)
    if difference and mean and mean[1] == axes and _averaged(mean[0], axes) == difference.lhs:
        return _along(difference.lhs, axes, partial(LayerNorm, epsilon=epsilon))
    return _along(x, axes, partial(RmsNorm, epsilon=epsilon))


@composites.pattern
def softmax(op: ops.Div | ops.Mul) -> Tensor | None:
    """e / sum(e) = softmax(x), where e = exp(x - max(x)); without the max, overflow would differ"""
    for powers, total, axes in _quotients(op):
        exponential = producer(powers, ops.Exp)
        shifted = exponential and producer(exponential.input, ops.Sub)
        if not shifted or _reduced(total, "sum", axes) != powers:
            continue
        peak = _per_row(shifted.rhs)
        if peak and peak[1] == axes and _reduced(_unclamped(peak[0]), "max", axes) == shifted.lhs:
            return _along(shifted.lhs, axes, Softmax)
    return None


def _unclamped(peak: Tensor) -> Tensor:
    """A maximum may start from the lowest finite float. A row of -inf gives NaN either way."""
    for x, bound in either_way(producer(peak, ops.Max)):
        if is_splat(bound, float(ml_dtypes.finfo(peak.dtype).min)):
            return x
    return peak


@composites.pattern
def log_sum_exp(op: ops.Log) -> Tensor | None:
    """log(sum(exp(x - max(x)))), in a form in which the term 1 does not absorb the small ones"""
    total = producer(_without_reshapes(op.input), Reduce)
    exponential = total and producer(total.input, ops.Exp)
    shifted = exponential and producer(exponential.input, ops.Sub)
    peak = shifted and _per_row(shifted.rhs)
    if not (total and shifted and peak) or _reduced(op.input, "sum", peak[1]) is None:
        return None
    if _reduced(peak[0], "max", peak[1]) != shifted.lhs:
        return None
    return build.reshape(build.log_sum_exp(shifted.result, total.axes), op.input.shape)


def _polynomial(tensor: Tensor, x: Tensor, depth: int = _POLYNOMIAL_DEPTH) -> Polynomial | None:
    """`tensor` in terms of `x`. All constants are positive, so no infinities cancel."""
    if tensor == x:
        return Polynomial([0, 1])
    if (constant := splat(tensor)) is not None:
        return Polynomial([constant]) if 0 < constant < math.inf else None
    op = producer(tensor, ops.Binary)
    if depth == 0 or not isinstance(op, ops.Add | ops.Mul | ops.Div):
        return None
    left, right = (_polynomial(operand, x, depth - 1) for operand in op.inputs)
    if left is None or right is None:
        return None
    if isinstance(op, ops.Div):
        return left / right.coef[0] if right.degree() == 0 else None
    return left + right if isinstance(op, ops.Add) else left * right


def _gated(x: Tensor, gate: Tensor) -> Tensor | None:
    """x * gate / 2, if that is a GELU."""
    forms = (
        (ops.Erf, Gelu, [0, math.sqrt(0.5)]),
        (ops.Tanh, GeluTanh, [0, GeluTanh.LINEAR, 0, GeluTanh.CUBIC]),
    )
    for term, other in either_way(producer(gate, ops.Add)):
        for function, composite, ideal in forms:
            curve = producer(term, function) if is_splat(other, 1) else None
            argument = _polynomial(curve.input, x) if curve else None
            if argument is not None and _is_near(list(argument.coef), ideal, x):
                return composite(x).build()
    return None


@composites.pattern
def gelu(op: ops.Mul) -> Tensor | None:
    """x * (1 + erf(x / sqrt(2))) * 0.5 = gelu(x), with the factors in any order; so with tanh"""
    for pair, third in either_way(op):
        if inner := producer(pair, ops.Mul):
            rest = [x for x in (inner.lhs, inner.rhs, third) if not is_splat(x, 0.5)]
            if len(rest) == 2 and (found := _gated(*rest) or _gated(*rest[::-1])):
                return found
    return None
