"""Finds composite ops in the decomposed forms that exporters write."""

import math
from collections.abc import Callable, Iterator

from mlir import ir

from dlcomp.dialects import build, dtypes, sizes
from dlcomp.dialects.declare import producer
from dlcomp.dialects.dlgraph.composites import Gelu, LayerNorm, Softmax
from dlcomp.dialects.dlgraph.elementwise import Add, Binary, Div, Erf, Exp, Mul, Pow, Sqrt, Sub
from dlcomp.dialects.dlgraph.movement import Broadcast, Reshape
from dlcomp.dialects.dlgraph.reductions import Reduce
from dlcomp.dialects.fields import Ints
from dlcomp.dialects.tensor import Tensor
from dlcomp.passes.matching import is_splat, splat
from dlcomp.passes.registry import register_pass
from dlcomp.passes.rewrite import Patterns

_ROUNDED = 2e-7
"""How far a constant may be from its ideal value: as far as rounding it to float32 takes it."""

composites = Patterns("dlgraph")


@register_pass("recognise-composites")
def recognise_composites(root: ir.Operation) -> None:
    """Replaces decomposed layer norm, softmax and GELU by one op each."""
    composites.apply(root)


def _either_way(op: Binary | None) -> Iterator[tuple[Tensor, Tensor]]:
    if op is not None:
        yield op.lhs, op.rhs
        yield op.rhs, op.lhs


def _without_reshapes(tensor: Tensor) -> Tensor:
    while reshape := producer(tensor, Reshape):
        tensor = reshape.input
    return tensor


def _per_row(tensor: Tensor) -> tuple[Tensor, Ints] | None:
    """If `tensor` repeats one value along some adjacent axes: those values, and the axes."""
    if (repeat := producer(tensor, Broadcast)) is None:
        return None
    small = (1,) * (tensor.rank - repeat.input.rank) + repeat.input.shape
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
    if (quotient := producer(tensor, Div)) and (divisor := splat(quotient.rhs)):
        return quotient.lhs, 1 / divisor
    for x, other in _either_way(producer(tensor, Mul)):
        if (factor := splat(other)) is not None:
            return x, factor
    return None


def _averaged(tensor: Tensor, axes: Ints) -> Tensor | None:
    """What `tensor` is the mean of."""
    if (scaled := _scaled(_without_reshapes(tensor))) and (x := _reduced(scaled[0], "sum", axes)):
        count = sizes.product(x.shape[axis] for axis in axes)
        if isinstance(count, int) and math.isclose(scaled[1] * count, 1, rel_tol=_ROUNDED):
            return x
    return None


def _quotients(op: Div | Mul) -> Iterator[tuple[Tensor, Tensor, Ints]]:
    """The ways to read `op` as a tensor divided by one value per row."""
    if isinstance(op, Div):
        if row := _per_row(op.rhs):
            yield op.lhs, *row
        return
    for dividend, other in _either_way(op):
        if row := _per_row(other):
            if (inverse := producer(row[0], Div)) and is_splat(inverse.lhs, 1):
                yield dividend, _without_reshapes(inverse.rhs), row[1]
            elif (power := producer(row[0], Pow)) and is_splat(power.rhs, -0.5):
                yield dividend, build.sqrt(power.lhs), row[1]


def _along(x: Tensor, axes: Ints, composite: Callable[[Tensor, int], Tensor]) -> Tensor | None:
    if dtypes.kind(x.dtype) != "float":
        return None
    first, end = axes[0], axes[-1] + 1
    merged = (*x.shape[:first], sizes.product(x.shape[first:end]), *x.shape[end:])
    return build.reshape(composite(build.reshape(x, merged), first), x.shape)


@composites.pattern
def layer_norm(op: Div | Mul) -> Tensor | None:
    """c / sqrt(mean(c * c) + epsilon) = layer_norm(x), where c = x - mean(x)"""
    for centred, deviation, axes in _quotients(op):
        root, difference = producer(deviation, Sqrt), producer(centred, Sub)
        if root is None or difference is None or (mean := _per_row(difference.rhs)) is None:
            continue
        x = difference.lhs
        if mean[1] != axes or _averaged(mean[0], axes) != x:
            continue
        for variance, other in _either_way(producer(_without_reshapes(root.input), Add)):
            squares, epsilon = _averaged(variance, axes), splat(other)
            square = squares and producer(squares, Mul)
            if square and square.lhs == square.rhs == centred and epsilon is not None:
                return _along(x, axes, lambda t, axis, e=epsilon: LayerNorm(t, axis, e).build())  # type: ignore[misc]
    return None


@composites.pattern
def softmax(op: Div | Mul) -> Tensor | None:
    """e / sum(e) = softmax(x), where e = exp(x - max(x)); without the max, overflow would differ"""
    for powers, total, axes in _quotients(op):
        exponential = producer(powers, Exp)
        shifted = exponential and producer(exponential.input, Sub)
        if not shifted or _reduced(total, "sum", axes) != powers:
            continue
        peak = _per_row(shifted.rhs)
        if peak and peak[1] == axes and _reduced(peak[0], "max", axes) == shifted.lhs:
            return _along(shifted.lhs, axes, lambda x, axis: Softmax(x, axis).build())
    return None


def _erf_argument(tensor: Tensor) -> Tensor | None:
    """`x`, if `tensor` is 1 + erf(x / sqrt(2))."""
    for term, other in _either_way(producer(tensor, Add)):
        if is_splat(other, 1) and (erf := producer(term, Erf)) and (scaled := _scaled(erf.input)):
            return scaled[0] if math.isclose(scaled[1], math.sqrt(0.5), rel_tol=_ROUNDED) else None
    return None


@composites.pattern
def gelu(op: Mul) -> Tensor | None:
    """x * (1 + erf(x / sqrt(2))) * 0.5 = gelu(x), with the factors in any order"""
    for pair, third in _either_way(op):
        if inner := producer(pair, Mul):
            factors = [inner.lhs, inner.rhs, third]
            rest = [factor for factor in factors if not is_splat(factor, 0.5)]
            if len(rest) == len(factors) - 1:
                for x, other in (rest, rest[::-1]):
                    if _erf_argument(other) == x:
                        return Gelu(x).build()
    return None
