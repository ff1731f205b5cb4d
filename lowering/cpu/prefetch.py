"""Generates the requests of a schedule's `Prefetch` steps."""

from mlir.dialects import memref

from dlcomp.dialects import sizes, walk
from dlcomp.lowering.cpu.vectorize import VectorWriter
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.schedule.kernel import Stage, data_dependent
from dlcomp.lowering.schedule.nest import Nest

_LINE_BYTES = 64
_MOST_REQUESTS = 16
_ASSUMED_SIZE = 32
"""For counting the requests of one iteration, where it depends on a dynamic size."""
_INTO_L2 = 2


def emit_prefetches(writer: VectorWriter, nest: Nest, stage: Stage) -> None:
    """Call in the innermost loop of each stage. The first, the long one, does the fetching."""
    if stage is not nest.kernel.stages[0]:
        return
    loops = nest.shared + nest.private(stage)
    accesses = [(s, access) for s in nest.kernel.stages for access in s.reads + s.writes]
    for argument, name in nest.prefetches.items():
        buffer = walk.body(nest.kernel.function).arguments[argument]
        found = [
            a for s, a in accesses if a.buffer == buffer and not data_dependent(a.address, s.body)
        ]
        inner = nest.loops[nest.loops.index(nest[name]) + 1 :]
        for access in found[:1]:
            start = sizes.substitute(nest.in_loops(access.address), {x.counter: 0 for x in inner})
            if (stretch := sizes.slope(start, nest[name].counter)) is None:
                continue
            running = [x for x in loops if x in inner and not x.is_expanded]
            spans = [x.span for x in running]
            progress = sizes.dot([x.counter.expr for x in running], sizes.row_major_strides(spans))
            share = sizes.ceildiv(stretch, sizes.product(spans))
            assumed = dict.fromkeys(sizes.symbols(share), _ASSUMED_SIZE)
            line = _LINE_BYTES // element_bytes(buffer.type)
            requests = sizes.bounds(sizes.ceildiv(sizes.substitute(share, assumed), line))[1]
            for number in range(min(requests, _MOST_REQUESTS)):
                at = writer.write(start + stretch + progress * share + number * line)
                memref.prefetch(writer.flat(buffer), [at], False, _INTO_L2, True)
