"""Schedules how an operand that no cache holds is read: in several streams, or fetched ahead."""

from mlir import ir

from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.nest import Loop
from dlcomp.lowering.schedule.planner import Planner
from dlcomp.lowering.schedule.steps import Prefetch, Unroll
from dlcomp.support.choices import divisors, doublings

_STREAM_AHEAD = 4096
"""How many bytes ahead to fetch weights that are read only once."""
_BEST_STREAMS = 3


def prefetch(plan: Planner, access: Access, loop: Loop) -> None:
    if not access.is_scratch and plan.nest.stride(access, plan.nest[loop.name]) not in (0, None):
        plan.do(Prefetch(ir.BlockArgument(access.buffer).arg_number, loop.name))


def stream(plan: Planner, panel: Access, columns: Loop) -> None:
    """For weights that are read once, from memory: in several places at once, or fetched ahead."""
    if plan.footprint(panel, plan.nest.loops) <= plan.target.l2_bytes:
        return
    if len(plan.depth) == 1 and isinstance(extent := (summed := plan.depth[0]).extent, int):
        most = min(plan.target.streams, plan.footprint(panel, [columns, summed]) // _STREAM_AHEAD)
        usual = min(divisors(extent, max(most, 1))[::-1], key=lambda n: abs(n - _BEST_STREAMS))
        count = plan.choose("streams", usual, divisors(extent, 16))
        if count > 1:
            plan.order(plan.current([plan.split(summed, extent // count), summed]))
            plan.do(Unroll(summed.name))
            return
    fetch_ahead(plan, panel, columns, _STREAM_AHEAD)


def fetch_ahead(plan: Planner, panel: Access, columns: Loop, distance: int) -> None:
    """Along the sum, by `distance` bytes. With 0, the hardware is left to do it."""
    if not (distance := plan.choose("prefetch_distance", distance, [0, *doublings(256, 8192)])):
        return
    for number, depth in reversed([*enumerate(plan.depth)]):
        steps = distance // plan.footprint(panel, [columns, *plan.depth[number + 1 :]])
        if plan.split(depth, max(1, steps)) != depth:
            prefetch(plan, panel, depth)
            return
