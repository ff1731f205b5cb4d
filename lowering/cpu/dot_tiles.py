"""Tiles a convolution whose lanes run along its sum: a few pixels by all of its few features."""

from dlcomp.lowering.cpu.tile_shape import axes_of
from dlcomp.lowering.schedule.matmul import operands_of
from dlcomp.lowering.schedule.nest import Loop
from dlcomp.lowering.schedule.planner import Planner, iterations, names
from dlcomp.lowering.schedule.steps import Unroll, Vectorize
from dlcomp.target import tiles

_ACCUMULATORS = 12
"""More would wait no less for their loads, and each has a sum of lanes to compile."""


def tile_dots(plan: Planner, summed: Loop) -> bool:
    """Gives whether the kernel is of that kind."""
    reads, is_product = plan.first.reads, bool(operands_of(plan.first))
    if not is_product or len(reads) != 2 or len(plan.kernel.stages) > 2 or plan.nest.fused:
        return False
    if plan.first.dot or any(plan.nest.stride(x, summed) != 1 for x in reads):
        return False
    axes = axes_of(plan, plan.free, *reads)
    features = iterations(axes.columns)
    if not (axes.rows and isinstance(features, int) and features <= tiles.MOST_DOT_FEATURES):
        return False
    if features == 1 and len(plan.depth) == 1:
        return False  # A matrix by a vector waits for memory.
    most = min(tiles.most_rows(plan.target, features), tiles.STRIDED_ROWS)
    count = plan.choose("rows", min(most, -(-_ACCUMULATORS // features)), range(1, most + 1))
    tile = plan.current([plan.split(axes.rows[-1], count), *axes.columns])
    summed = plan.split(summed, plan.lanes)
    plan.order([*(x for x in plan.free if x not in tile), *tile])
    plan.order([*(x for x in plan.depth if x != summed), summed])
    for name in names(tile):
        plan.do(Unroll(name))
    plan.do(Vectorize(summed.name, plan.lanes))
    return True
