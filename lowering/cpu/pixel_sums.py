"""Orders the loops of a sum over the pixels of images, as the gradient of a filter is."""

from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.nest import Loop
from dlcomp.lowering.schedule.planner import Planner, iterations, names
from dlcomp.lowering.schedule.steps import Fuse
from dlcomp.support.choices import divisors

_SHORTEST_LINE, _LONGEST_LINE = 16, 128


def sums_pixels(plan: Planner, panel: Access, streamed: Access, rows: list[Loop]) -> bool:
    """The panel lies in another order than the sum's, or a tile would go across the channels."""
    steps = [plan.nest.stride(panel, x) for x in plan.depth]
    if len(steps) < 2 or plan.nest.fused or plan.first.dot or any(x in (0, None) for x in steps):
        return False
    if plan.typical(iterations(plan.depth)) < plan.typical(iterations(rows[-2:])):
        return False
    is_out_of_order = _in_memory_order(plan, panel) != plan.depth
    return is_out_of_order or channels_last(plan, streamed, rows) != rows


def _in_memory_order(plan: Planner, panel: Access) -> list[Loop]:
    def step(loop: Loop) -> int:
        return 0 if (stride := plan.nest.stride(panel, loop)) is None else plan.typical(stride)

    return sorted(plan.depth, key=step, reverse=True)


def sum_line_by_line(plan: Planner, panel: Access) -> None:
    """The lines of all images become one loop, which blocks of any length can cut."""
    plan.order(_in_memory_order(plan, panel))
    if isinstance(length := plan.depth[-1].extent, int) and length > 2 * _LONGEST_LINE:
        line = max(divisors(length, _LONGEST_LINE))
        plan.split(plan.depth[-1], line if line >= _SHORTEST_LINE else length)
    while len(plan.depth) > 2 and plan.can_fuse(*plan.depth[:2]):
        plan.do(Fuse(*names(plan.depth[:2])))


def channels_last(plan: Planner, streamed: Access, rows: list[Loop]) -> list[Loop]:
    """A tile then uses adjacent parts of each cache line that it reads."""
    return sorted(rows, key=lambda x: plan.nest.stride(streamed, x) == 1)
