"""Orders the loops of a sum over the pixels of images, as the gradient of a filter is."""

from dlcomp.lowering.cpu.tile_shape import Tile
from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.nest import Loop
from dlcomp.lowering.schedule.planner import Planner, iterations, names
from dlcomp.lowering.schedule.steps import Fuse
from dlcomp.support.choices import divisors

_SHORTEST_LINE, _LONGEST_LINE = 16, 128


def sums_pixels(tile: Tile, rows: list[Loop]) -> bool:
    """Both operands lie in another order than the sum's, or a tile would use only one channel."""
    plan, panel, streamed = tile.plan, tile.panel, tile.streamed
    if len(plan.depth) < 2 or plan.nest.fused or plan.first.dot:
        return False
    steps = (plan.nest.stride(panel, x) for x in plan.depth)
    if any(x is None or plan.typical(x) < plan.typical(tile.columns.span) for x in steps):
        return False  # The panel slides, as the image does in a convolution of planes.
    if plan.typical(iterations(plan.depth)) < plan.typical(iterations(rows[-2:])):
        return False
    if (order := _in_memory_order(plan, panel)) != _in_memory_order(plan, streamed):
        return False
    return order != plan.depth or channels_last(plan, streamed, rows) != rows


def _in_memory_order(plan: Planner, access: Access) -> list[Loop]:
    def step(loop: Loop) -> int:
        return 0 if (stride := plan.nest.stride(access, loop)) is None else plan.typical(stride)

    return sorted(plan.depth, key=step, reverse=True)


def sum_line_by_line(plan: Planner, panel: Access) -> None:
    """The lines of all images become one loop, which blocks of any length can cut."""
    plan.order(_in_memory_order(plan, panel))
    if (
        isinstance(length := plan.depth[-1].extent, int)
        and length > 2 * _LONGEST_LINE
        and (line := max(divisors(length, _LONGEST_LINE))) >= _SHORTEST_LINE
    ):
        plan.split(plan.depth[-1], line)
    while len(plan.depth) > 2 and plan.can_fuse(*plan.depth[:2]):
        plan.do(Fuse(*names(plan.depth[:2])))


def channels_last(plan: Planner, streamed: Access, rows: list[Loop]) -> list[Loop]:
    """A tile then uses adjacent parts of each cache line that it reads."""
    return sorted(rows, key=lambda x: plan.nest.stride(streamed, x) == 1)
