"""Algebraic identities. Each keeps NaN, infinities and integer wrap-around as they are."""

import math
import operator

import numpy as np
from mlir import ir

from dlcomp.dialects import build, dtypes, sizes, walk
from dlcomp.dialects.declare import Op, Trait, producer
from dlcomp.dialects.dlgraph.elementwise import (
    Add,
    Cast,
    Div,
    Elementwise,
    Mul,
    Neg,
    Pow,
    Select,
    Sub,
)
from dlcomp.dialects.dlgraph.movement import (
    Broadcast,
    Concat,
    Pad,
    Reshape,
    Retype,
    Slice,
    Transpose,
)
from dlcomp.dialects.dlgraph.reductions import Contract, Reduce, neutral
from dlcomp.dialects.tensor import Tensor
from dlcomp.passes.matching import is_splat, splat
from dlcomp.passes.registry import register_pass
from dlcomp.passes.rewrite import Patterns, states_more, takes_any_sizes

identities = Patterns("dlgraph", "tensor")


@register_pass("simplify")
def simplify(root: ir.Operation) -> None:
    """Applies algebraic identities, and removes ops that do nothing."""
    identities.apply(root)


@identities.pattern
def drop_same_shape(op: Reshape | Broadcast) -> Tensor | None:
    return op.input if op.shape == op.input.shape else None


@identities.pattern
def merge_reshapes(outer: Reshape) -> Tensor | None:
    if inner := producer(outer.input, Reshape):
        return Reshape(inner.input, outer.shape).build()
    return None


@identities.pattern
def merge_broadcasts(outer: Broadcast) -> Tensor | None:
    if inner := producer(outer.input, Broadcast):
        return Broadcast(inner.input, outer.shape).build()
    return None


@identities.pattern
def merge_transposes(outer: Transpose) -> Tensor | None:
    """transpose(transpose(x, p), q) = transpose(x, p∘q)"""
    if inner := producer(outer.input, Transpose):
        return build.transpose(inner.input, [inner.perm[axis] for axis in outer.perm])
    return None


@identities.pattern
def transpose_of_unit_axes(op: Transpose) -> Tensor | None:
    """Moving only axes of size 1 moves no element."""
    moved = [axis for axis in op.perm if op.input.shape[axis] != 1]
    return build.reshape(op.input, op.result.shape) if moved == sorted(moved) else None


@identities.pattern
def absorb_transposed_operand(op: Contract) -> Tensor | None:
    """An equation can name its operands' axes in any order."""
    *labels, result = op.labels()
    operands = op.inputs
    for side, operand in enumerate(op.inputs):
        if inner := producer(operand, Transpose):
            operands[side] = inner.input
            labels[side] = "".join(labels[side][axis] for axis in np.argsort(inner.perm))
    if operands == op.inputs:
        return None
    return Contract(operands[0], operands[1], f"{','.join(labels)}->{result}").build()


@identities.pattern
def rearranged_splat(op: Reshape | Transpose | Slice) -> Tensor | None:
    if (repeat := producer(op.input, Broadcast)) and sizes.product(repeat.input.shape) == 1:
        return Broadcast(build.reshape(repeat.input, ()), op.result.shape).build()
    return None


@identities.pattern
def drop_whole_slice(op: Slice) -> Tensor | None:
    whole = op.shape == op.input.shape and all(start == 0 for start in op.starts)
    return op.input if whole and all(step == 1 for step in op.steps) else None


@identities.pattern
def merge_slices(outer: Slice) -> Tensor | None:
    if inner := producer(outer.input, Slice):
        steps = tuple(a * b for a, b in zip(inner.steps, outer.steps, strict=True))
        return Slice(inner.input, inner.source_index(outer.starts), steps, outer.shape).build()
    return None


@identities.pattern
def drop_empty_padding(op: Pad) -> Tensor | None:
    return op.input if all(amount == 0 for amount in op.low + op.high + op.interior) else None


@identities.pattern
def merge_pads(outer: Pad) -> Tensor | None:
    """pad(pad(x, v), v) = pad(x, v), if the inner one takes nothing away"""
    inner = producer(outer.input, Pad)
    if inner is None or any(outer.interior) or not _is_same_scalar(inner.value, outer.value):
        return None
    if not all(sizes.at_most(0, amount) for amount in inner.low + inner.high):
        return None
    low = tuple(map(operator.add, inner.low, outer.low))
    high = tuple(map(operator.add, inner.high, outer.high))
    return Pad(inner.input, outer.value, low, high, inner.interior).build()


def _is_same_scalar(left: Tensor, right: Tensor) -> bool:
    a, b = build.known(left), build.known(right)
    return left == right or (a is not None and b is not None and a.tobytes() == b.tobytes())


@identities.pattern
def see_through_retype(op: Retype) -> Tensor | None:
    """Sizes that a region had to hide are shown again to the ops that can take them."""
    source = inner.input if (inner := producer(op.input, Retype)) else op.input
    old, new = op.result.mlir_type, source.mlir_type
    helps = new == old or any(map(takes_any_sizes, walk.users(op.result.value)))
    return source if helps and states_more(new, old) else None


@identities.pattern
def drop_empty_pieces(op: Concat) -> Tensor | None:
    pieces = tuple(piece for piece in op.pieces if piece.shape[op.dim] != 0) or op.pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    return Concat(pieces, op.dim).build() if len(pieces) < len(op.pieces) else None


@identities.pattern
def result_without_elements(op: Op) -> Tensor | None:
    if op.has(Trait.PURE) and op.inputs and isinstance(op.operation.result.type, ir.ShapedType):
        stated = op.result.mlir_type
        if stated.has_static_shape and 0 in stated.shape:
            return build.constant(np.empty(stated.shape, op.result.dtype))
    return None


@identities.pattern
def reduce_over_nothing(op: Reduce | Contract) -> Tensor | None:
    """A result that has elements, from an operand that has none, is the neutral value."""
    if any(0 in operand.shape for operand in op.inputs):
        value = neutral(op.kind if isinstance(op, Reduce) else "sum", op.result.dtype)
        return Broadcast(build.constant(value, op.result.dtype), op.result.shape).build()
    return None


@identities.pattern
def reduce_over_unit_axes(op: Reduce) -> Tensor | None:
    if all(op.input.shape[axis] == 1 for axis in op.axes):
        return build.reshape(op.input, op.result.shape)
    return None


@identities.pattern
def compute_before_broadcast(op: Elementwise) -> Tensor | None:
    """f(broadcast(x), broadcast(y)) = broadcast(f(x, y)), where that has fewer elements"""
    repeats = [repeat for tensor in op.inputs if (repeat := producer(tensor, Broadcast))]
    if len(repeats) < len(op.inputs):
        return None
    full = op.result.shape
    padded = [(1,) * (len(full) - r.input.rank) + r.input.shape for r in repeats]
    small = tuple(
        1 if set(axis) == {1} else size for size, *axis in zip(full, *padded, strict=True)
    )
    if small == full:
        return None
    narrowed = {r.result: Broadcast(r.input, small).build() for r in repeats}
    return Broadcast(op.mapped(narrowed.__getitem__).build(), full).build()


@identities.pattern
def drop_same_cast(op: Cast) -> Tensor | None:
    return op.input if op.dtype == op.input.dtype else None


@identities.pattern
def merge_casts(outer: Cast) -> Tensor | None:
    """cast(cast(x)) = cast(x), if the first one only widens a float or an integer"""
    if (inner := producer(outer.input, Cast)) is None:
        return None
    narrow, wide = inner.input.dtype, inner.dtype
    widens = dtypes.kind(narrow) == dtypes.kind(wide) and narrow.itemsize < wide.itemsize
    return build.cast(inner.input, outer.dtype) if widens else None


@identities.pattern
def select_known_side(op: Select) -> Tensor | None:
    if (condition := splat(op.condition)) is not None:
        return op.then if condition else op.otherwise
    return op.then if op.then == op.otherwise else None


@identities.pattern
def drop_double_negation(outer: Neg) -> Tensor | None:
    return inner.input if (inner := producer(outer.input, Neg)) else None


@identities.pattern
def drop_neutral_operand(op: Add | Sub | Mul | Div | Pow) -> Tensor | None:
    """x + 0 = x - 0 = x * 1 = x / 1 = x ** 1 = x, but for a zero that changes the sign of -0.0"""
    pairs = [(op.lhs, op.rhs)] + [(op.rhs, op.lhs)] * op.has(Trait.COMMUTATIVE)
    for kept, other in pairs:
        value = splat(other)
        if value is None or value != (0 if isinstance(op, Add | Sub) else 1):
            continue
        is_float_zero = value == 0 and dtypes.kind(kept.dtype) == "float"
        if not is_float_zero or (math.copysign(1, value) < 0) == isinstance(op, Add):
            return kept
    return None


@identities.pattern
def small_power(op: Pow) -> Tensor | None:
    x = op.lhs
    if is_splat(op.rhs, 2):
        return x * x
    # Narrow floats would be rounded between the two products.
    if is_splat(op.rhs, 3) and dtypes.working_type(x.dtype) == x.dtype:
        return x * x * x
    return 1 / x if is_splat(op.rhs, -1) else None


@identities.pattern
def divide_by_multiplying(op: Div) -> Tensor | None:
    """x / c = x * (1 / c), where 1 / c is exact or x is a sum whose last bit is open anyway"""
    divisor = splat(op.rhs)
    if divisor is None or op.lhs.dtype != dtypes.FLOAT32 or not 2**-100 < abs(divisor) < 2**100:
        return None
    is_exact = abs(math.frexp(divisor)[0]) == 0.5
    return op.lhs * (1 / divisor) if is_exact or producer(op.lhs, Contract) else None
