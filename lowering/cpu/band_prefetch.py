"""While one part of a kernel computes, it fetches the rows that the other parts will touch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.dialects.symbolic import Atom, Size, Symbol, sizes
from dlcomp.lowering.cpu.loop_writer import LoopWriter, State
from dlcomp.lowering.cpu.prefetch import prefetch_element
from dlcomp.lowering.schedule.kernel import Access, data_dependent
from dlcomp.lowering.schedule.nest import Nest
from dlcomp.lowering.schedule.planner import iterations
from dlcomp.target.cpu import Target

_MOST_STRETCHES = 48


@dataclass(frozen=True)
class Stretches:
    """Those of one buffer that a part touches in one band, in terms of its fused loops."""

    access: Access
    starts: list[Size]
    length: Size


def stretches_of(nest: Nest, buffer: ir.Value) -> Stretches | None:
    """None unless the rows of a band lie side by side there, in a few stretches."""
    found = [(x, s) for s in nest.kernel.stages for x in s.reads + s.writes if x.buffer == buffer]
    if not (found and nest.fused) or any(data_dependent(x.address, s.body) for x, s in found):
        return None
    (access, _), last, (*_, count, rows) = found[0], nest[nest.fused[-1]], nest.band
    inner = [x for x in nest.loops if x.name not in nest.fused and nest.stride(access, x) != 0]
    strides = {x.name: nest.stride(access, x) for x in (last, *inner)}
    if None in strides.values() or not isinstance(step := strides[last.name], int) or step <= 0:
        return None
    along = [x for x in inner if isinstance(n := strides[x.name], int) and 0 < n < step]
    apart = [x for x in inner if x not in along]
    if not sizes.at_most(iterations(apart), _MOST_STRETCHES):
        return None
    starts: list[Size] = []
    for (each, _), at in product(found, np.ndindex(*(sizes.bounds(x.span)[1] for x in apart))):
        counters: dict[Atom, Size] = {x.counter: n for x, n in zip(apart, at)}
        start = sizes.substitute(nest.address(each), counters | {x.counter: 0 for x in along})
        if not any(isinstance(gap := start - x, int) and 0 <= gap < step for x in starts):
            starts.append(start)
    length = sizes.minimum(count - last.counter.expr * rows, rows) * (step // rows)
    return Stretches(access, starts, length) if len(starts) <= _MOST_STRETCHES else None


def emit_band_prefetches(part: LoopWriter, nests: Sequence[Nest]) -> None:
    """Call before each tile. A later part gets this band fetched, and an earlier one the next."""
    nest, arguments = part.nest, walk.body(part.nest.kernel.function).arguments
    for argument in (x for x, name in nest.prefetches.items() if name in nest.fused):
        place = _next_band(nest)
        for other in nests:
            if other is nest:
                place = [nest[name].counter.expr for name in nest.fused]
            elif found := stretches_of(other, arguments[argument]):
                _fetch_share(part, found, {other[x].counter: n for x, n in zip(other.fused, place)})


def _next_band(nest: Nest) -> list[Size]:
    outermost, *inner = (nest[name] for name in nest.fused)
    place: list[Size] = []
    carry: Size = 1
    for loop in inner[::-1]:
        wraps = carry * sizes.equal(loop.counter.expr + 1, loop.extent)
        place.insert(0, sizes.select(wraps, 0, loop.counter.expr + carry))
        carry = wraps
    return [outermost.counter.expr + carry, *place]


def _fetch_share(part: LoopWriter, stretches: Stretches, place: dict[Atom, Size]) -> None:
    """Each tile of the band takes a few lines of each stretch."""
    nest, writer, turn = part.nest, part.writer, Symbol("line")
    serial = [x for x in nest.shared if x.name not in nest.fused and not x.is_expanded]
    counters = {x.counter for x in serial}
    extents = [x.span if sizes.symbols(x.extent) & counters else x.extent for x in serial]
    progress = sizes.dot([x.counter.expr for x in serial], sizes.row_major_strides(extents))
    line = Target.line_bytes // stretches.access.size
    lines = sizes.ceildiv(sizes.substitute(stretches.length, place), line)
    share = sizes.ceildiv(lines, sizes.product(extents))

    def fetch(state: State) -> State:
        for start in stretches.starts:
            address = sizes.substitute(start, place) + turn.expr * line
            prefetch_element(writer.row_of(stretches.access), writer.write(address))
        return state

    first = progress * share
    part.repeat(turn, (first, sizes.minimum(first + share, lines), 1), {}, fetch)
