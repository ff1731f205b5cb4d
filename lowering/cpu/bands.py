"""Schedules what the parts of a kernel have in common: the bands of rows that pass through all."""

import math
from collections.abc import Iterator

from mlir import ir

from dlcomp.dialects.symbolic import sizes
from dlcomp.lowering.cpu.band_prefetch import stretches_of
from dlcomp.lowering.schedule import planner, steps
from dlcomp.lowering.schedule.kernel import shape_of
from dlcomp.support.choices import Chooser
from dlcomp.target import tiles

_OTHER_BAND_ROWS = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128)


def fuse_rows(plans: list[planner.Planner], choose: Chooser) -> None:
    """What one part hands to the next then stays in the cache."""
    _put_rows_outermost(plans[-1])
    if not (count := planner.fusable_loops(plans)):
        return
    # Only rows that share an operand gain from being in one block.
    shares = any(
        plan.nest.stride(x, plan.free[count - 1]) == 0 for plan in plans for x in plan.first.reads
    )
    rows = choose("band_rows", tiles.BAND_ROWS if shares else 1, _OTHER_BAND_ROWS)
    for plan in plans:
        plan.do(steps.FuseRows(planner.names(plan.free[:count]), rows))


def _put_rows_outermost(plan: planner.Planner) -> None:
    """Only the loops that step through scratch, as over tiles or pixels, can be shared."""
    scratch = next((x for x in plan.first.reads if x.is_scratch), None)
    if scratch is None:
        return
    if any(plan.nest.stride(scratch, x) is None for x in plan.free):
        planner.split_at_blocks(plan)
    strides = {
        x.name: plan.typical(stride)
        for x in plan.free
        if (stride := plan.nest.stride(scratch, x)) is not None
        and stride != 0
        and x.extent == x.span
    }
    rows = sorted((x for x in plan.free if x.name in strides), key=lambda x: -strides[x.name])
    plan.order([*rows, *(x for x in plan.free if x not in rows)])


def skip_hidden_keys(plans: list[planner.Planner], choose: Chooser) -> None:
    keys = [steps.SkipHiddenKeys.loop_of(plan.nest) for plan in plans]
    if not all(keys) or not choose.whether("skip_hidden_keys", True):
        return
    panels = (
        width
        for plan, key in zip(plans, keys)
        for loop, width in planner.tested_loops(plan, "floordiv")
        if loop == key
    )
    step = steps.SkipHiddenKeys(math.lcm(2 * plans[0].lanes, *panels))
    for plan in plans:
        plan.do(step)


def fetch_for_other_parts(plans: list[planner.Planner], choose: Chooser) -> None:
    """A part that multiplies by weights which stay cached leaves memory idle."""
    if (idle := next(filter(_reads_only_weights, plans), None)) is None:
        return
    arguments = [x for plan in plans if plan is not idle for x in _large_arguments(plan)]
    if arguments and choose.whether("fetch_band", True):
        for argument in dict.fromkeys(arguments):
            idle.do(steps.Prefetch(argument, idle.nest.fused[-1]))


def _reads_only_weights(plan: planner.Planner) -> bool:
    nest, stored = plan.nest, [x for x in plan.first.reads if not x.is_scratch]
    strides = [nest.stride(x, nest[name]) for x in stored for name in nest.fused]
    return bool(plan.depth and strides) and all(stride == 0 for stride in strides)


def _large_arguments(plan: planner.Planner) -> Iterator[int]:
    """Those that the kernel before cannot have left in the cache."""
    accesses = (x for stage in plan.kernel.stages for x in stage.reads + stage.writes)
    for buffer, size in {x.buffer: x.size for x in accesses if not x.is_scratch}.items():
        is_large = plan.typical(sizes.product(shape_of(buffer))) * size > plan.target.l2_bytes // 2
        if is_large and stretches_of(plan.nest, buffer):
            yield ir.BlockArgument(buffer).arg_number
