"""Chooses each kernel's schedule for a GPU."""

from mlir import ir

from dlcomp.lowering.gpu.attention.choice import choose_attend
from dlcomp.lowering.gpu.grid import WARP
from dlcomp.lowering.gpu.kernels import shared_bytes
from dlcomp.lowering.gpu.matmul.choice import choose_multiply
from dlcomp.lowering.gpu.runs import longest_run
from dlcomp.lowering.gpu.spreading import MOST_TURNS
from dlcomp.lowering.gpu.steps import Spread
from dlcomp.lowering.schedule import planner
from dlcomp.lowering.schedule.kernel import Kernel
from dlcomp.lowering.schedule.matmul import matmul_of
from dlcomp.lowering.schedule.nest import Loop
from dlcomp.lowering.schedule.steps import FuseRows, Step
from dlcomp.passes.infra.registry import register_pass
from dlcomp.runtime.program import DEVICE_ALIGNMENT
from dlcomp.support.choices import Chooser
from dlcomp.target.cpu import Target, find_target
from dlcomp.target.gpus import gpu_of

THREADS, FUSED_THREADS, _FUSED_ROWS = 256, 128, 16
_BUSY_THREADS = 512
"""That a multiprocessor needs before a thread should take more than one element."""
_WORTH_SPLITTING, _FEWEST_TURNS = 2**17, 8
"""The elements of a reduction that make up for further launches, and a thread's share of them."""
_MOST_SPLITS = (64, 512)
"""If one thread collects their results, and if several do."""
_SECTOR_BYTES = 32
"""The least that is read from memory."""


@register_pass("choose-gpu-schedules")
def choose_gpu_schedules(root: ir.Operation, *, target: str = "cuda:sm_80") -> None:
    """Gives a schedule for blocks and threads to each kernel that has none."""
    planner.schedule_kernels(root, plan_schedule, find_target(target))


def plan_schedule(parts: list[Kernel], target: Target, choose: Chooser) -> list[list[Step]]:
    """The parts of attention share a block if they can."""
    if count := planner.fusable_loops(planner.planners(parts, target, Chooser())):
        fused = choose_attend(parts, count, target, choose)
        if fused := fused or _in_bands(parts, count, target, choose):
            return fused
    plans = planner.planners(parts, target, choose)
    for plan in plans:
        _schedule(plan)
    return [plan.steps for plan in plans]


def _in_bands(
    parts: list[Kernel], count: int, target: Target, choose: Chooser
) -> list[list[Step]] | None:
    """If there are bands for all multiprocessors, and the scores of one fit in shared memory."""
    row_wise, gpu = Chooser(choose.given, [], choose.prefix), gpu_of(target.device)
    plans = planner.planners(parts, target, row_wise)
    for plan in plans:
        plan.do(FuseRows(planner.names(plan.free[:count]), _FUSED_ROWS))
        _schedule(plan)
    nests = [plan.nest for plan in plans]
    bands, size = planner.iterations(nests[0][x] for x in nests[0].fused), shared_bytes(nests)
    if not isinstance(size, int) or size > gpu.shared_bytes:
        return None
    if not choose.whether("bands", plans[0].typical(bands) >= gpu.multiprocessors):
        return None
    choose.decisions.extend(row_wise.decisions)
    return [plan.steps for plan in plans]


def _schedule(plan: planner.Planner) -> None:
    if all(loop.extent != 0 for loop in plan.nest.loops):
        planner.split_at_blocks(plan)
        matmul, threads = matmul_of(plan.nest), FUSED_THREADS if plan.nest.fused else None
        if matmul and (step := choose_multiply(plan, matmul, threads)):
            plan.do(step)
            return
        _tile_transposition(plan)
    plan.do(_spread(plan))


def _tile_transposition(plan: planner.Planner) -> None:
    """A warp takes a small square, so that it uses all that it fetches on both sides."""
    nest, free = plan.nest, plan.free
    if plan.depth or len(free) < 2 or any(x.extent != x.span for x in free) or not plan.first.reads:
        return
    read = max(plan.first.reads, key=lambda x: plan.footprint(x, free))
    across = next((x for x in free[:-1] if nest.stride(read, x) == 1), None)
    if across is None or nest.stride(read, free[-1]) in (0, 1, None):
        return
    sides = 2 * _SECTOR_BYTES // read.size, 2 * _SECTOR_BYTES // plan.first.outputs[0].size
    inner = plan.current([plan.split(*pair) for pair in zip((across, free[-1]), sides)])
    plan.order([*(x for x in plan.free if x not in inner), *inner])


def _spread(plan: planner.Planner) -> Spread:
    """Neighbouring threads should read neighbouring elements, and there should be many."""
    nest, rows = plan.nest, plan.typical(planner.iterations(plan.nest.shared))
    length = plan.typical(planner.iterations(plan.depth))
    busy = _BUSY_THREADS * gpu_of(plan.target.device).multiprocessors
    threads = FUSED_THREADS if nest.fused else plan.choose("threads", THREADS, (64, 128, 256, 512))
    largest = max(plan.first.reads, key=lambda x: plan.footprint(x, nest.loops), default=None)
    is_across = largest and any(nest.stride(largest, x) == 1 for x in plan.free[-1:])
    can_split = not nest.fused and rows * length >= _WORTH_SPLITTING
    is_shared = length >= WARP // 2
    if is_across and rows >= WARP:
        is_shared &= rows < length and not can_split
    is_long = length > MOST_TURNS * WARP * _widest(plan, plan.depth) and not nest.fused
    lanes = 1 if not is_shared else threads if is_long else WARP
    lanes = plan.choose("lanes", lanes, (1, WARP, threads) if plan.depth else ())
    loops, spare = (plan.free, rows // busy) if lanes == 1 else (plan.depth, length // lanes)
    width = min(_widest(plan, loops), 1 << max(spare.bit_length() - 1, 0))
    width = plan.choose("width", width, (1, 2, 4, 8))
    turns = length // (lanes * width)
    splits = min(2 * busy // max(1, rows * lanes), turns // _FEWEST_TURNS, _MOST_SPLITS[lanes > 1])
    splits = splits if can_split and splits >= 4 else 1
    options = [x for x in (1, 4, 16, 64, 256) if can_split and x <= turns]
    return Spread(threads, lanes, width, plan.choose("splits", splits, options))


def _widest(plan: planner.Planner, loops: list[Loop]) -> int:
    """The longest run of the innermost loop that some access takes at once."""
    accesses = (x for stage in plan.kernel.stages for x in (*stage.reads, *stage.writes))
    adjacent = [x.size for x in accesses for y in loops[-1:] if plan.nest.stride(x, y) == 1]
    return longest_run(loops, min(8, DEVICE_ALIGNMENT // max(adjacent))) if adjacent else 1
