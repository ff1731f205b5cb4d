"""Chooses each kernel's schedule from its addresses and the target, whatever ops it came from."""

from functools import partial
from itertools import product

from mlir import ir

from dlcomp.dialects.dltensor.winograd import MOST_CASES
from dlcomp.dialects.symbolic import sizes
from dlcomp.lowering.codegen.transposing import QUAD
from dlcomp.lowering.cpu import bands
from dlcomp.lowering.cpu.blocking import tile_reduction
from dlcomp.lowering.cpu.dot_tiles import tile_dots
from dlcomp.lowering.cpu.panel_choice import can_pack, is_unpacked_matrix
from dlcomp.lowering.cpu.rearranging import (
    copied_block,
    loads_for,
    phase_loop,
    transposed_block,
    transposed_loop,
)
from dlcomp.lowering.schedule import planner, steps
from dlcomp.lowering.schedule.dot_operands import with_packed_operands
from dlcomp.lowering.schedule.kernel import Access, Kernel, data_dependent
from dlcomp.lowering.schedule.nest import Loop, Mode
from dlcomp.passes.infra.registry import register_pass
from dlcomp.support.choices import Chooser
from dlcomp.target import tiles
from dlcomp.target.cpu import Target, find_target
from dlcomp.target.tiles import FEWEST_LANES

SHORT_BODY = 16
"""In ops. A longer body has enough independent work without being written out several times."""
LONG_BODY = 64
SHORT_ROW = 32
"""In vectors."""
INTERLEAVED_ROWS = 4
_SCATTER = 4
"""Each lane of one takes as long as so many stores of a vector."""
_PLAUSIBLE_COST = 2.5
"""Over the least. Vectors along a loop that costs more are not worth a trial."""


@register_pass("choose-schedules")
def choose_schedules(root: ir.Operation, *, target: str = "host") -> None:
    """Gives a schedule to each kernel that has none."""
    planner.schedule_kernels(root, plan_schedule, find_target(target))


def plan_schedule(parts: list[Kernel], target: Target, choose: Chooser) -> list[list[steps.Step]]:
    """With other choices than the defaults, it may be one that `apply_schedule` refuses."""
    plans = planner.planners(parts, target, choose)
    if all(loop.extent != 0 for plan in plans for loop in plan.nest.loops):
        bands.fuse_rows(plans, choose)
        bands.skip_hidden_keys(plans, choose)
        for plan in plans:
            _schedule(plan)
        bands.fetch_for_other_parts(plans, choose)
        if len(parts) == 1:
            plans += _plan_version(planner.Planner(parts[0], target, choose.within("single")))
    return [plan.steps for plan in plans]


def _plan_version(plan: planner.Planner) -> list[planner.Planner]:
    """A single row, as in decoding, waits for its weights, which are best read in another way."""
    nest = plan.nest
    dynamic = [x for x in plan.free if not isinstance(x.extent, int)]
    has_weights = any(
        all((nest.stride(access, x) == 0) == (x in dynamic) for x in plan.free)
        and isinstance(length := planner.iterations(x for x in nest.loops if x not in dynamic), int)
        and length * access.size > plan.target.l2_bytes
        for access in plan.first.reads
    )
    is_matmul = len(plan.free) <= 3  # A convolution has rows of its own, whatever its batch.
    if not (dynamic and is_matmul and plan.depth and (has_weights or can_pack(plan))):
        return []
    plan.do(steps.VersionLoops(planner.names(dynamic)))
    _schedule(plan)
    return [plan]


def _schedule(plan: planner.Planner) -> None:
    planner.split_at_blocks(plan, partial(_is_shuffled, plan))
    _use_dot_instruction(plan)
    _fuse_contiguous(plan)
    cases = _case_loops(plan)
    candidates = [x for x in reversed(plan.nest.loops) if x.mode is Mode.SERIAL and x not in cases]
    candidates = [x for x in candidates if not plan.bounds_another(x)]
    columns = _vector_loop(plan, candidates) if candidates else None
    # Lanes that are masked off still make a load wait for the store before it.
    while columns and plan.lanes > FEWEST_LANES and sizes.at_most(columns.span, plan.lanes // 2):
        plan.lanes //= 2
    if columns is not None and plan.nest.is_shared(columns) and plan.depth:
        tile_reduction(plan, columns)
        return
    if columns is not None and not (columns in plan.depth and tile_dots(plan, columns)):
        _vectorize(plan, columns, cases)
    plan.parallelize()


def _is_shuffled(plan: planner.Planner, loop: Loop, divisor: int) -> bool:
    """Whether lanes along `loop` can each find their element by a shuffle, as in upsampling."""
    if len(plan.kernel.stages) == 1:
        is_fit = loop == plan.nest.loops[-1] and divisor < plan.lanes
    else:  # A block of features that covers several groups of a convolution.
        is_block = loop in plan.nest.shared[-1:] and loop.span == tiles.BLOCK_VECTORS * plan.lanes
        is_fit = is_block and plan.lanes % divisor == 0
    if not is_fit or sizes.at_most(loop.span, plan.lanes):
        return False
    return all(loads_for(plan, x, loop) for x in plan.first.reads + plan.first.writes)


def _vector_loop(plan: planner.Planner, candidates: list[Loop]) -> Loop:
    costs = [_cost_in_lanes(plan, loop) for loop in candidates]
    plausible = [n for n, cost in enumerate(costs) if cost <= _PLAUSIBLE_COST * min(costs)]
    best = costs.index(min(costs))
    return candidates[plan.choose("vector_loop", best, plausible, costs.__getitem__)]


def _use_dot_instruction(plan: planner.Planner) -> None:
    if len(plan.nest.loops) < 2:
        return  # There would be none left for the lanes.
    for dot, loop in product(plan.target.microkernels, plan.depth):
        if with_packed_operands(plan.nest, loop, dot):
            plan.do(steps.Dot(loop.name, dot.name))
            plan.set_aside(dot.spare_registers)
            return


def _fuse_contiguous(plan: planner.Planner) -> None:
    """Two loops that every index steps through evenly are one."""
    for pair in zip(plan.nest.loops[-2::-1], plan.nest.loops[::-1]):
        outer, inner = plan.current(pair)
        if plan.can_fuse(outer, inner) and all(
            (step := sizes.slope(index, inner.counter)) is not None
            and sizes.slope(index, outer.counter) == step * inner.extent
            for index in planner.indices(plan)
        ):
            plan.do(steps.Fuse(outer.name, inner.name))


def _case_loops(plan: planner.Planner) -> list[Loop]:
    """Short loops that compute something else in each iteration, as Winograd's transforms do."""
    tested = {loop.name for loop, _ in planner.tested_loops(plan, "eq")}
    loops = [x for x in plan.free if x.name in tested]
    is_small = sizes.at_most(planner.iterations(loops), MOST_CASES)
    is_last = not any(map(plan.bounds_another, loops))
    return (
        loops if is_small and is_last and not any(x.reductions for x in plan.kernel.stages) else []
    )


def _cost_in_lanes(plan: planner.Planner, loop: Loop) -> float:
    """Roughly the kernel's loads and stores, if its vectors run along `loop`."""
    nest, lanes = plan.nest, plan.lanes

    def access_cost(access: Access) -> float:
        stride = nest.stride(access, loop)
        is_plain = stride is not None and sizes.at_most(0, stride) and sizes.at_most(stride, 1)
        if is_plain or is_unpacked_matrix(plan, access, loop):
            return 1
        is_read = not any(access in stage.writes for stage in plan.kernel.stages)
        if not is_read and phase_loop(plan, loop):
            return 1.5
        if is_read and (loads := loads_for(plan, access, loop)):
            return min(1 + loads, lanes / 2)
        if not is_read:
            return _SCATTER * lanes
        return lanes / 2 if len(plan.kernel.stages) == 1 else lanes

    total = 0.0
    for stage in plan.kernel.stages:
        loops, accesses = nest.shared + nest.private(stage), stage.reads + stage.writes
        work = plan.typical(planner.iterations(loops))
        if loop not in loops:
            total += work * (len(accesses) + 1)
            continue
        extent = max(plan.typical(loop.span), 1)
        vectors = work / extent * -(-extent // lanes)
        total += vectors * (1 + sum(map(access_cost, accesses)))
        # Lanes along an index that is read from memory turn one load into a gather.
        if any(
            data_dependent(a.address, stage.body) and nest.stride(a, loop) == 0 for a in accesses
        ):
            total += vectors * lanes / 2
        if loop.source in stage.reductions:
            total += plan.typical(planner.iterations(nest.shared)) * lanes / 2
        elif len(stage.reads) == 2 and any(nest.stride(a, loop) == 0 for a in stage.reads):
            total -= vectors * bool(stage.reductions)  # A tile will share those loads.
    return total


def _interleave_rows(plan: planner.Planner, columns: Loop) -> int:
    """Each stage of a row waits for the one before, but rows are independent.

    Gives how many vectors of each row to take at a time.
    """
    is_long = plan.typical(columns.span) > SHORT_ROW * plan.lanes
    rows = plan.choose("interleaved_rows", 1 if is_long else INTERLEAVED_ROWS, (1, 2, 3, 4, 6))
    if rows == 1:
        return tiles.MOST_VECTORS
    plan.do(steps.Unroll(plan.split(plan.free[-1], rows).name))
    return 1


def _vectorize(plan: planner.Planner, columns: Loop, cases: list[Loop]) -> None:
    """Vectors along one loop, and no accumulators to share."""
    is_shared = plan.nest.is_shared(columns)
    longest = max(len(stage.body.operations) for stage in plan.kernel.stages)
    vectors = 1 if cases else tiles.MOST_VECTORS if longest <= SHORT_BODY or not is_shared else 2
    if longest > LONG_BODY:
        vectors = 1
    if not is_shared and len(plan.kernel.stages) > 2 and plan.free:
        vectors = _interleave_rows(plan, columns)
    phases = None if cases else phase_loop(plan, columns)
    across = None if cases else transposed_loop(plan, columns)
    if across:
        cases, vectors = [plan.split(across, QUAD)], 2
    if phases and phases.name not in planner.names(cases):
        cases, vectors = [*cases, phases], 1
    most = min(-(-plan.typical(columns.span) // plan.lanes), 2 if cases else 8)
    vectors = plan.choose("vectors", vectors, (n for n in (1, 2, 3, 4, 6, 8) if n <= most))
    line, columns = columns, plan.split(columns, vectors * plan.lanes)
    block = []
    if across and is_shared and line.name != columns.name and across.name != cases[0].name:
        block = transposed_block(plan, *plan.current([across, line]))
    elif is_shared and not cases:
        block = copied_block(plan, columns)
    inner = plan.current([*block, *cases, columns])
    alike = plan.free if is_shared else [x for x in plan.nest.loops if not plan.nest.is_shared(x)]
    plan.order(plan.sunk([x for x in alike if x not in inner]) + inner)
    for loop in cases:
        plan.do(steps.Unroll(loop.name))
    plan.do(steps.Vectorize(columns.name, plan.lanes))
