"""Reads which keys a query of a masked attention can see."""

from collections.abc import Sequence

from mlir import ir

from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.codegen.lanes import Lanes, VectorWriter
from dlcomp.lowering.emit import compare, op, select
from dlcomp.lowering.schedule.kernel import shape_of


def load_bound(writer: VectorWriter, bounds: ir.Value, query: Sequence[Size]) -> ir.Value:
    """A query beyond the last of an axis has the last's."""
    shape = shape_of(bounds)
    index = [sizes.minimum(at, size - 1) for at, size in zip(query, shape, strict=True)]
    address = sizes.dot(index, sizes.row_major_strides(shape))
    return Lanes(writer, None, None).load(writer.flat(bounds), address)


def visible_range(first: ir.Value, last: ir.Value, all_keys: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The start and the end. A query that sees no key has its softmax over all of them alike."""
    sees_none = compare("sgt", first, last)
    return select(sees_none, 0, first), select(sees_none, all_keys, op("arith.addi", last, 1))
