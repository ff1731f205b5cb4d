"""Algebraic identities. Each keeps NaN, infinities and integer wrap-around as they are."""

import math

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Op, Tensor, Trait, dtypes, producer
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph import elementwise as ops
from dlcomp.dialects.dlgraph.movement import Broadcast, Concat
from dlcomp.dialects.dlgraph.reductions import COMBINERS, Contract, Conv, Reduce, Window, neutral
from dlcomp.passes.infra.matching import either_way, filled_like, is_splat, sole_producer, splat
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.rewrite import Patterns

_MOST_STACKED = 8

algebra = Patterns("dlgraph", "tensor")


@algebra.pattern
def result_without_elements(op: Op) -> Tensor | None:
    if op.has(Trait.PURE) and op.inputs and isinstance(op.operation.result.type, ir.ShapedType):
        stated = op.result.mlir_type
        if stated.has_static_shape and 0 in stated.shape:
            return build.constant(np.empty(stated.shape, op.result.dtype))
    return None


@algebra.pattern
def reduce_over_nothing(op: Reduce | Contract | Conv) -> Tensor | None:
    """A result that has elements, from an operand that has none, is the neutral value."""
    if any(0 in operand.shape for operand in op.inputs):
        kind = op.kind if isinstance(op, Reduce) else "sum"
        return filled_like(op.result, neutral(kind, op.result.dtype))
    return None


@algebra.pattern
def reduce_over_unit_axes(op: Reduce) -> Tensor | None:
    if all(op.input.shape[axis] == 1 for axis in op.axes):
        return build.reshape(op.input, op.result.shape)
    return None


@algebra.pattern
def reduce_over_stack(op: Reduce) -> Tensor | None:
    """sum(stack(a, b), 0) = 0 + a + b, which needs no copy and keeps their layout"""
    stack = sole_producer(op.input, Concat)
    if stack is None or op.axes != (stack.dim,) or not _is_computed_as_stored(op.input):
        return None
    if len(stack.pieces) > _MOST_STACKED or any(x.shape[stack.dim] != 1 for x in stack.pieces):
        return None
    result = filled_like(op.result, neutral(op.kind, op.result.dtype))
    for piece in stack.pieces:
        result = COMBINERS[op.kind](result, build.reshape(piece, result.shape)).build()
    return result


@algebra.pattern
def drop_unit_window(op: Window) -> Tensor | None:
    return op.input if all(count == 1 for count in op.window + op.strides) else None


@algebra.inexact(Liberty.REGROUPING)
def merge_reductions(outer: Reduce) -> Tensor | None:
    """An inner sum may cancel, and an inner product stay in range, where the whole does not."""
    inner = sole_producer(outer.input, Reduce)
    if inner is None or inner.kind != outer.kind or not _is_computed_as_stored(outer.input):
        return None
    kept = [axis for axis in range(inner.input.rank) if axis not in inner.axes]
    axes = sorted([*inner.axes, *(kept[axis] for axis in outer.axes)])
    return Reduce(inner.input, outer.kind, tuple(axes)).build()


@algebra.pattern
def merge_extremes(outer: Reduce) -> Tensor | None:
    return merge_reductions(outer) if outer.kind in {"max", "min"} else None


def _is_computed_as_stored(tensor: Tensor) -> bool:
    """Narrow floats are not: they are rounded between two ops, but not within one."""
    return dtypes.working_type(tensor.dtype) == tensor.dtype


@algebra.pattern
def compute_before_broadcast(op: ops.Elementwise) -> Tensor | None:
    """f(broadcast(x), broadcast(y)) = broadcast(f(x, y)), where that has fewer elements"""
    repeats = [repeat for tensor in op.inputs if (repeat := producer(tensor, Broadcast))]
    if len(repeats) < len(op.inputs):
        return None
    full = op.result.shape
    padded = [r.source_shape for r in repeats]
    small = tuple(
        1 if set(axis) == {1} else size for size, *axis in zip(full, *padded, strict=True)
    )
    if small == full:
        return None
    narrowed = {r.result: Broadcast(r.input, small).build() for r in repeats}
    return Broadcast(op.mapped(narrowed.__getitem__).build(), full).build()


@algebra.pattern
def drop_same_cast(op: ops.Cast) -> Tensor | None:
    return op.input if op.dtype == op.input.dtype else None


@algebra.pattern
def merge_casts(outer: ops.Cast) -> Tensor | None:
    """cast(cast(x)) = cast(x), if the first one only widens a float or an integer"""
    if (inner := producer(outer.input, ops.Cast)) is None:
        return None
    narrow, wide = inner.input.dtype, inner.dtype
    widens = dtypes.kind(narrow) == dtypes.kind(wide) and narrow.itemsize < wide.itemsize
    return build.cast(inner.input, outer.dtype) if widens else None


@algebra.pattern
def select_known_side(op: ops.Select) -> Tensor | None:
    if (condition := splat(op.condition)) is not None:
        return op.then if condition else op.otherwise
    return op.then if op.then == op.otherwise else None


@algebra.pattern
def select_by_negation(op: ops.Select) -> Tensor | None:
    """select(not c, a, b) = select(c, b, a)"""
    for condition, other in either_way(producer(op.condition, ops.Xor)):
        if is_splat(other, True):
            return ops.Select(condition, op.otherwise, op.then).build()
    return None


@algebra.pattern
def drop_double_negation(outer: ops.Neg) -> Tensor | None:
    return inner.input if (inner := producer(outer.input, ops.Neg)) else None


@algebra.pattern
def drop_sign_under_abs(outer: ops.Abs) -> Tensor | None:
    if dtypes.kind(outer.input.dtype) == "unsigned":
        return outer.input
    inner = producer(outer.input, ops.Neg) or producer(outer.input, ops.Abs)
    return ops.Abs(inner.input).build() if inner else None


@algebra.pattern
def add_negated(op: ops.Add | ops.Sub) -> Tensor | None:
    """x + -y = x - y, and x - -y = x + y"""
    for x, other in either_way(op):
        if negation := producer(other, ops.Neg):
            return (ops.Sub if isinstance(op, ops.Add) else ops.Add)(x, negation.input).build()
    return None


@algebra.pattern
def drop_repeated_operand(op: ops.Max | ops.Min | ops.And | ops.Or) -> Tensor | None:
    """max(x, x) = x, and max(max(x, y), y) = max(x, y)"""
    for x, other in either_way(op):
        inner = producer(x, ops.Binary)
        if x == other or (type(inner) is type(op) and inner and other in inner.inputs):
            return x
    return None


def _may_be_nan(tensor: Tensor) -> bool:
    return dtypes.kind(tensor.dtype) == "float"


@algebra.pattern
def cancel_integers(op: ops.Sub | ops.Xor | ops.Mul) -> Tensor | None:
    """x - x = x * 0 = 0, which is not so for NaN and infinity"""
    if _may_be_nan(op.lhs):
        return None
    cancels = (
        any(is_splat(x, 0) for x in op.inputs) if isinstance(op, ops.Mul) else op.lhs == op.rhs
    )
    return filled_like(op.result, 0) if cancels else None


@algebra.pattern
def drop_neutral_operand(op: ops.Add | ops.Sub | ops.Mul | ops.Div | ops.Pow) -> Tensor | None:
    """x + 0 = x - 0 = x * 1 = x / 1 = x ** 1 = x, but for a zero that changes the sign of -0.0"""
    for kept, other in either_way(op):
        value = splat(other)
        if value is None or value != (0 if isinstance(op, ops.Add | ops.Sub) else 1):
            continue
        is_float_zero = value == 0 and dtypes.kind(kept.dtype) == "float"
        if not is_float_zero or (math.copysign(1, value) < 0) == isinstance(op, ops.Add):
            return kept
    return None


@algebra.inexact(Liberty.ROUNDING)
def small_power(op: ops.Pow) -> Tensor | None:
    x = op.lhs
    match splat(op.rhs):
        case 0:
            return filled_like(x, 1)
        case -1:
            return 1 / x
        case 2:
            return x * x
        case 3 if _is_computed_as_stored(x):
            return x * x * x
        case 4 if _is_computed_as_stored(x):
            return (square := x * x) * square
    return None


@algebra.inexact(Liberty.ROUNDING)
def divide_by_multiplying(op: ops.Div) -> Tensor | None:
    """x / c = x * (1 / c), where 1 / c is exact or x is a sum whose last bit is open anyway"""
    divisor = splat(op.rhs)
    if divisor is None or op.lhs.dtype != dtypes.FLOAT32 or not 2**-100 < abs(divisor) < 2**100:
        return None
    is_exact = abs(math.frexp(divisor)[0]) == 0.5
    return op.lhs * (1 / divisor) if is_exact or producer(op.lhs, Contract) else None
