"""Generates the requests of a schedule's `Prefetch` steps."""

from collections.abc import Iterator

from mlir import ir
from mlir.dialects import memref

from dlcomp.dialects.core import walk
from dlcomp.dialects.symbolic import Size, Symbol, sizes
from dlcomp.lowering.codegen.vectorize import Point
from dlcomp.lowering.cpu.addresses import AddressWriter
from dlcomp.lowering.schedule.kernel import Access, data_dependent
from dlcomp.lowering.schedule.nest import Nest
from dlcomp.target.cpu import Target

_MOST_REQUESTS = 16
_SPARE_CYCLES = 2.5
"""A dynamic count of rows may be lower than was planned for. Each step may ask for so long."""
_INTO_L2 = 2


def emit_prefetches(writer: AddressWriter, nest: Nest, *, is_leftover: bool) -> None:
    """Call in the innermost loop of the first stage. A leftover tile may be the only one."""
    for access, name in _requests(nest):
        if not nest[name].is_expanded:
            _fetch_next(writer, nest, access, name, is_leftover)


def emit_tile_prefetches(writer: AddressWriter, nest: Nest, tile: list[Point]) -> None:
    """Call before the first stage, whose sum then hides the wait for the epilogue's operands."""
    for access, name in _requests(nest):
        for point in tile if nest[name].is_expanded else ():
            first_lane = {point.lane: 0} if point.lane else {}
            at = sizes.substitute(
                writer.substitute(nest.address(access), point.counters), first_lane
            )
            if not sizes.symbols(at) & {x.counter for x in nest.loops if not nest.is_shared(x)}:
                prefetch_element(writer.row_of(access), writer.write(at))


def prefetch_element(row: ir.Value, address: ir.Value) -> None:
    memref.prefetch(row, [address], False, _INTO_L2, True)


def _requests(nest: Nest) -> Iterator[tuple[Access, str]]:
    arguments = walk.body(nest.kernel.function).arguments
    accesses = [
        access
        for stage in nest.kernel.stages
        for access in stage.reads + stage.writes
        if not data_dependent(access.address, stage.body)
    ]
    for argument, name in nest.prefetches.items():
        if access := next((x for x in accesses if x.buffer == arguments[argument]), None):
            yield access, name


def _fetch_next(
    writer: AddressWriter, nest: Nest, access: Access, name: str, is_leftover: bool
) -> None:
    loops = nest.around(nest.kernel.stages[0])
    position = loops.index(nest[name])
    inner = [x for number, x in enumerate(loops) if number > position or x.is_expanded]
    stretch, apart = nest.stretch(access, inner)
    if any(loop.is_expanded for loop in apart):
        return  # Each row of the tile would need requests of its own.
    along = [loop for loop in inner if loop not in apart]
    following = nest[name].counter.expr + 1
    if not isinstance(nest[name].extent, int):  # What lies past the end may not even be mapped.
        following = sizes.minimum(following, nest[name].extent - 1)
    ahead: dict[Symbol, Size] = {x.counter: 0 for x in along}
    start = sizes.substitute(nest.address(access), ahead | {nest[name].counter: following})
    if not sizes.symbols(start) & {x.counter for x in nest.loops} <= {x.counter for x in loops}:
        return

    # The loops that do not lead to another stretch each fetch their share of this one.
    running = [x for x in along if not x.is_expanded]
    counters = {x.counter for x in inner}
    extents = [
        x.extent if x.counts is None and not sizes.symbols(x.extent) & counters else x.span
        for x in running
    ]
    progress = sizes.dot([x.counter.expr for x in running], sizes.row_major_strides(extents))
    share = sizes.ceildiv(stretch, sizes.product(extents))
    line = Target.line_bytes // access.size

    def requests_among(sharing: list[Size]) -> int:
        return min(
            -(
                -nest.kernel.typical(stretch)
                // max(1, nest.kernel.typical(sizes.product(sharing)) * line)
            ),
            _MOST_REQUESTS,
        )

    requests = requests_among([x.span for x in running])
    if any(x.counts is None and nest.stride(access, x) == 0 for x in running):
        alone = requests_among([x.span for x in running if not nest.is_shared(x)])
        fewest = round(_SPARE_CYCLES * writer.target.loads_per_cycle)
        requests = alone if is_leftover else min(alone, max(requests, fewest))
    # Each request walks a part of its own: memory serves several streams faster than one.
    step, part = sizes.ceildiv(share, requests), sizes.ceildiv(stretch, requests)
    for number in range(requests):
        at = writer.write(start + number * part + progress * step)
        prefetch_element(writer.row_of(access), at)
