"""Finds the keys that a block's queries can see, and those for which it need not read the mask."""

from dataclasses import dataclass
from functools import partial, reduce

from mlir import ir

from dlcomp.dialects.symbolic import Size, Symbol
from dlcomp.lowering.codegen.key_bounds import load_bound, visible_range
from dlcomp.lowering.emit import Values, convert, integer_type, op
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.blocks import Block, Place
from dlcomp.lowering.gpu.grid import WARP
from dlcomp.lowering.schedule.kernel import visible_key_bounds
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
        at = [block.writer.substitute(x, query.counters) for x in SkipHiddenKeys.query_of(nest)]
        bounds = visible_key_bounds(nest.kernel)
        first, last, *plain_end = (load_bound(block.writer, x, at) for x in bounds)
        start, end = visible_range(first, last, all_keys)
        return [start, end, start, *plain_end] if plain_end else [start, end]

    def joined(combiner: str, own: Values) -> Size:
        total = grid.across_lanes(
            combiner, reduce(partial(op, combiner), own), doublings(1, WARP // 2)
        )
        agreed = grid.from_first_lane(convert("arith.index_cast", total, ir.IndexType.get()))
        return Symbol("key", agreed, limit=length + 1).expr

    combiners = "arith.minsi", "arith.maxsi", "arith.maxsi", "arith.minsi"
    ends = [*map(joined, combiners, zip(*map(ends_of, queries)))]
    return KeyRanges(*zip(ends[::2], ends[1::2]))
