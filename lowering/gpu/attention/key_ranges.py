"""Finds the keys that a block's queries can see, and those for which it need not read the mask."""

from dataclasses import dataclass
from functools import partial, reduce

from mlir import ir

from dlcomp.dialects.symbolic import Size, Symbol, sizes
from dlcomp.lowering.emit import Values, compare, convert, integer_type, op, select
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.blocks import Block, Place
from dlcomp.lowering.gpu.grid import WARP
from dlcomp.lowering.gpu.runs import RunLanes
from dlcomp.lowering.schedule.kernel import shape_of, visible_key_bounds
from dlcomp.lowering.schedule.nest import Nest
from dlcomp.lowering.schedule.steps import SkipHiddenKeys
from dlcomp.support.choices import doublings


@dataclass(frozen=True)
class KeyRanges:
    """Each is a start and an end."""

    visible: tuple[Size, Size]
    """No query sees a key outside."""
    plain: tuple[Size, Size] = (0, 0)
    """For each query, the mask is the same for all keys inside."""


def find_key_ranges(block: Block, nest: Nest, queries: list[Place], length: Size) -> KeyRanges:
    """The lanes of each warp have all of the block's `queries` between them."""
    if SkipHiddenKeys.loop_of(nest) is None:
        return KeyRanges((0, length))
    all_keys = convert("arith.index_cast", block.writer.write(length), integer_type(32))

    def ends_of(query: Place) -> Values:
        first, last, *plain = (
            _load(block, nest, x, query) for x in visible_key_bounds(nest.kernel)
        )
        sees_none = compare("sgt", first, last)  # Its softmax is then over all keys alike.
        start, end = (
            select(sees_none, 0, first),
            select(sees_none, all_keys, op("arith.addi", last, 1)),
        )
        return [start, end, *(y for x in plain for y in (start, select(sees_none, 0, x)))]

    def joined(combiner: str, own: Values) -> Size:
        total = grid.across_lanes(
            combiner, reduce(partial(op, combiner), own), doublings(1, WARP // 2)
        )
        agreed = grid.from_first_lane(convert("arith.index_cast", total, ir.IndexType.get()))
        return Symbol("key", agreed, limit=length + 1).expr

    combiners = "arith.minsi", "arith.maxsi", "arith.maxsi", "arith.minsi"
    ends = [*map(joined, combiners, zip(*map(ends_of, queries)))]
    return KeyRanges(*zip(ends[::2], ends[1::2]))


def _load(block: Block, nest: Nest, bounds: ir.Value, query: Place) -> ir.Value:
    """A query beyond the last has the last's."""
    writer, shape = block.writer, shape_of(bounds)
    axes = (nest.kernel.axes.get(f"i{number}") for number in range(len(shape)))
    wanted = (writer.substitute(nest.in_loops(x.expr), query.counters) if x else 0 for x in axes)
    index = [sizes.minimum(at, size - 1) for at, size in zip(wanted, shape)]
    address = sizes.dot(index, sizes.row_major_strides(shape))
    return RunLanes(writer, None, None).load(writer.flat(bounds), address)
