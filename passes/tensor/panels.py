"""Lays out the operands of matmuls: in panels, and in the groups that dot instructions take."""

from dataclasses import replace
from functools import partial

from dlcomp.dialects.core import Tensor, producer
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.dlgraph.reductions import Contract, Conv
from dlcomp.dialects.dltensor.ops import Layout, Unpack, WidenReduced, into_new, pack, unpack
from dlcomp.dialects.symbolic import Size, Symbol, sizes
from dlcomp.passes.graph.quantized_values import kind_of_weights
from dlcomp.passes.infra.matching import (
    is_constant,
    stride_along,
    underlying,
    unwidened,
)
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.infra.tuned import choose_for
from dlcomp.passes.tensor.attention import probabilities_side, with_rows_first
from dlcomp.target import tiles
from dlcomp.target.cpu import Target
from dlcomp.target.microkernels import LANE_BYTES, REDUCED_INT8

MANY_CORES = 64
ROWS_THAT_REPAY_A_TRANSPOSE = 4
ROWS_THAT_REPAY_A_COPY = 64
ROWS_THAT_REPAY_COMPACTING = 512
NARROW_COLUMNS = 64
SIDE_THAT_REPAYS_PACKING_ROWS = 64

panels = Patterns("dltensor", "tensor")
"""For CPUs only: a GPU's blocks arrange what they multiply as they fetch it."""


def stored_in(tensor: Tensor, layout: Layout) -> Tensor:
    return unpack(pack(tensor, layout), layout, tensor.shape)


def as_panels(op: Conv | Contract, operand: Tensor, layout: Layout, summed: int) -> Tensor:
    """Narrow elements that follow each other along axis `summed` are packed into one lane."""
    if (narrow := unwidened(operand)) == operand:
        return stored_in(operand, layout)
    group = LANE_BYTES // max(unwidened(x).dtype.itemsize for x in op.inputs if unwidened(x) != x)
    lanes = Layout(tuple(range(operand.rank + 1)), layout.order.index(summed), group)
    packed = stored_in(pack(narrow, layout), lanes)
    widen = WidenReduced if kind_of_weights(narrow) == REDUCED_INT8 else Widen
    return into_new(widen(unpack(packed, layout, operand.shape)))


def as_dot_operand(operand: Tensor, summed: int, layout: Layout) -> Tensor:
    """The operand that is broadcast to the lanes, in `layout` unless it is packed already."""
    if (narrow := unwidened(operand)) == operand:
        return operand
    group = LANE_BYTES // narrow.dtype.itemsize
    within, index = (
        Symbol("within", limit=group),
        [Symbol("at", limit=n).expr for n in narrow.shape],
    )
    first = Symbol("word", limit=narrow.shape[summed] // group).expr * group
    source, at = underlying(narrow, (*index[:summed], first + within.expr, *index[summed + 1 :]))
    offset = sizes.dot(at, sizes.row_major_strides(source.shape))
    is_whole = (offset - within.expr) % group == 0 and sizes.slope(offset, within) == 1
    return operand if is_whole else into_new(Widen(stored_in(narrow, layout)))


def with_free_registers(op: Conv | Contract, target: Target) -> Target:
    """Less those that the op's dot instruction needs."""
    dot = target.microkernel_for(kind_of_weights(unwidened(op.inputs[1])))
    return replace(target, registers=target.registers - dot.spare_registers) if dot else target


def is_blocked_along(tensor: Tensor, axis: int) -> bool:
    seen = producer(unwidened(tensor), Unpack)
    return seen is not None and seen.axis == axis


def _column(op: Contract) -> str | None:
    """The label that the vectors run along, if only one operand has it."""
    (left, right, result), extents = op.labels(), op.extents()
    column = next((label for label in reversed(result) if extents[label] != 1), None)
    return None if column is None or (column in left) == (column in right) else column


@panels.pattern
def keep_probabilities_in_rows(op: Contract, target: Target) -> Tensor | None:
    """In `values @ softmax(scores).T` they would be packed, and so be stored whole."""
    if (column := _column(op)) is None or (side := probabilities_side(op)) is None:
        return None
    features = op.count(op.axes().rows if side else op.axes().columns)
    if column not in op.labels()[side] or sizes.at_most(features, target.lanes(FLOAT32) - 1):
        return None
    return with_rows_first(op, side)


@panels.pattern
def pack_panels(op: Contract, target: Target) -> Tensor | None:
    """The operand that the result's last axis comes from is read a vector at a time."""
    (left, right, result), extents = op.labels(), op.extents()
    if (column := _column(op)) is None:
        return None
    name, own, other = ("rhs", right, left) if column in right else ("lhs", left, right)
    matrix: Tensor = getattr(op, name)
    axis = own.index(column)
    if own.count(column) > 1 or is_blocked_along(matrix, axis):
        return None
    rows = op.count(op.axes().rows if name == "rhs" else op.axes().columns)
    lanes, target = target.lanes(matrix.dtype), with_free_registers(op, target)
    panel = lanes * tiles.best_vectors(target, rows, extents[column], lanes)
    if rows == 1 and producer(matrix, Literal) and _is_long_and_narrow(matrix, axis, panel, target):
        panel = target.line_bytes // matrix.dtype.itemsize
    order = tuple(sorted(range(len(own)), key=lambda at: (own[at] not in result, at == axis)))
    is_one_panel = axis == matrix.rank - 1 and sizes.at_most(extents[column], panel)
    if is_one_panel and producer(matrix, Literal) and extents[column] % lanes == 0:
        return None
    if not _repays_packing(matrix, axis, rows, panel):
        return None
    cycles = partial(tiles.panels_cycles, target, rows, extents[column], lanes)
    widths = [
        n
        for n in range(1, tiles.MOST_VECTORS + 1)
        if not sizes.at_most(extents[column], (n - 1) * lanes)
    ]
    panel = lanes * choose_for(op, "panel_vectors", max(1, panel // lanes), widths, cycles)
    summed = "".join(op.summed()[-1:])
    packed = as_panels(op, matrix, Layout(order, axis, panel), own.find(summed))
    data, across = op.inputs[name == "lhs"], other.find(summed)
    summed_last = tuple(sorted(range(data.rank), key=lambda at: at == across))
    data = as_dot_operand(data, across, Layout(summed_last, across, LANE_BYTES))
    return into_new(Contract(*((data, packed) if name == "rhs" else (packed, data)), op.equation))


@panels.pattern
def pack_transposed_rows(op: Contract, target: Target) -> Tensor | None:
    """The other operand, if each step of the sum would take a few numbers from another cache line.

    The gradient of a weight is such a matmul.
    """
    (left, right, result), extents = op.labels(), op.extents()
    if (column := _column(op)) is None:
        return None
    name, own = ("lhs", left) if column in right else ("rhs", right)
    data: Tensor = getattr(op, name)
    rows = op.axes().rows if name == "lhs" else op.axes().columns
    if not rows or len(set(own)) < len(own) or unwidened(data) != data:
        return None
    axis, lanes = own.index(rows[-1]), target.lanes(data.dtype)
    if is_blocked_along(data, axis) or stride_along(data, axis) != 1:
        return None
    depth = op.count(op.summed())
    is_cached = sizes.at_most(depth * data.shape[axis] * data.dtype.itemsize, target.l1_bytes)
    if is_cached or not all(
        isinstance(size, int) and size >= SIDE_THAT_REPAYS_PACKING_ROWS
        for size in (extents[column], data.shape[axis])
    ):
        return None
    vectors = tiles.best_vectors(target, op.count(rows), extents[column], lanes)
    order = tuple(sorted(range(len(own)), key=lambda at: (own[at] not in result, at == axis)))
    tile = tiles.best_rows(target, data.shape[axis], vectors)
    packed = stored_in(data, Layout(order, axis, tile))
    return into_new(replace(op, lhs=packed) if name == "lhs" else replace(op, rhs=packed))


def _is_long_and_narrow(weights: Tensor, axis: int, panel: int, target: Target) -> bool:
    """Whether a vector's product with them waits for memory, with too few panels to share out."""
    is_cached = sizes.at_most(
        sizes.product(weights.shape) * weights.dtype.itemsize, target.l2_bytes
    )
    return not is_cached and sizes.at_most(weights.shape[axis], MANY_CORES * panel)


def _repays_packing(matrix: Tensor, axis: int, rows: Size, panel: int) -> bool:
    if sizes.at_most(matrix.shape[axis] * 4, panel // tiles.MOST_VECTORS):
        return False  # Nearly all of each panel would be padding.
    if is_constant(matrix) or unwidened(matrix) != matrix:
        return True
    if stride_along(matrix, axis) != 1:
        return not sizes.at_most(rows, ROWS_THAT_REPAY_A_TRANSPOSE)
    is_narrow = sizes.at_most(matrix.shape[axis], max(2 * panel, NARROW_COLUMNS))
    # Short pieces of long rows fall into only some sets of the cache, which many of them overflow.
    is_piece = underlying(matrix, (0,) * matrix.rank)[0].shape[-1] != matrix.shape[axis]
    if is_piece and sizes.at_most(ROWS_THAT_REPAY_COMPACTING, rows):
        return True
    return not is_narrow and not sizes.at_most(rows, ROWS_THAT_REPAY_A_COPY)
