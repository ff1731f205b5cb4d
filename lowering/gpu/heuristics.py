"""Chooses each kernel's schedule for a GPU."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product as pairs

from mlir import ir

from dlcomp.errors import DlcompError
from dlcomp.lowering.gpu.grid import SHARED_BYTES, WARP
from dlcomp.lowering.gpu.kernels import shared_bytes
from dlcomp.lowering.gpu.steps import Mma, Multiply, Spread
from dlcomp.lowering.schedule import planner
from dlcomp.lowering.schedule.kernel import Kernel
from dlcomp.lowering.schedule.matmul import Matmul, matmul_of
from dlcomp.lowering.schedule.steps import FuseRows, Step
from dlcomp.passes.infra.registry import register_pass
from dlcomp.support.choices import Chooser
from dlcomp.target.cpu import Target, find_target

THREADS, FUSED_THREADS, FUSED_ROWS = 256, 128, 16
MULTIPROCESSORS = 108
"""An A100's. A matmul should have a block for each."""
FEWEST_SIDE = 8
"""With fewer rows or columns, a matmul is a reduction like any other."""
LONG_ROW = 2048
"""A whole block shares a longer one."""
_SIDES, _TILES, _WARP_TILES = (16, 32, 64, 128), (2, 4, 8), (16, 32, 64)


@register_pass("choose-gpu-schedules")
def choose_gpu_schedules(root: ir.Operation, *, target: str = "cuda:sm_80") -> None:
    """Gives a schedule for blocks and threads to each kernel that has none."""
    planner.schedule_kernels(root, plan_schedule, find_target(target))


def plan_schedule(parts: list[Kernel], target: Target, choose: Chooser) -> list[list[Step]]:
    """The parts of attention share a block, if the scores of its rows fit in shared memory."""
    row_wise = Chooser(choose.given, [], choose.prefix)
    plans = planner.planners(parts, target, row_wise)
    if count := planner.fusable_loops(plans):
        for plan in plans:
            plan.do(FuseRows(planner.names(plan.free[:count]), FUSED_ROWS))
            _schedule(plan)
        size = shared_bytes([plan.nest for plan in plans])
        if isinstance(size, int) and size <= SHARED_BYTES:
            choose.decisions.extend(row_wise.decisions)
            return [plan.steps for plan in plans]
    plans = planner.planners(parts, target, choose)
    for plan in plans:
        _schedule(plan)
    return [plan.steps for plan in plans]


def _schedule(plan: planner.Planner) -> None:
    if all(loop.extent != 0 for loop in plan.nest.loops):
        planner.split_at_blocks(plan)
        if (matmul := matmul_of(plan.nest)) and (step := _multiply(plan, matmul)):
            plan.do(step)
            return
    plan.do(_spread(plan))


def _spread(plan: planner.Planner) -> Spread:
    """Neighbouring threads should read neighbouring elements, and there should be many."""
    nest, rows = plan.nest, plan.typical(planner.iterations(plan.nest.shared))
    length = plan.typical(planner.iterations(plan.depth))
    threads = FUSED_THREADS if nest.fused else plan.choose("threads", THREADS, (64, 128, 256, 512))
    is_adjacent = any(
        nest.stride(x, loop) == 1 for x in plan.first.reads for loop in plan.depth[-1:]
    )
    is_shared = length >= WARP // 2 and (is_adjacent or rows < length)
    lanes = 1 if not is_shared else threads if length > LONG_ROW and not nest.fused else WARP
    return Spread(threads, plan.choose("lanes", lanes, (1, WARP, threads) if plan.depth else ()))


def _multiply(plan: planner.Planner, matmul: Matmul) -> Multiply | None:
    rows, columns, batch = (
        plan.typical(planner.iterations(x))
        for x in (matmul.axes.rows, matmul.axes.columns, matmul.axes.batch)
    )
    if min(rows, columns) < FEWEST_SIDE:
        return None

    def cycles(step: Multiply) -> float:
        """Of a step of the sum: multiplying, loads from shared memory, and fetching."""
        blocks = batch * -(-rows // step.rows) * -(-columns // step.columns)
        waves = blocks if plan.nest.fused else -(-blocks // MULTIPROCESSORS)
        loads = 2 / step.tile_rows + 2 / step.tile_columns
        work = 1 / 8 + loads if isinstance(step, Mma) else 1 + loads
        return waves * (step.rows * step.columns * work + 16 * (step.rows + step.columns))

    shapes = [
        x for x in _shapes(matmul, plan.target) if not plan.nest.fused or x.threads == FUSED_THREADS
    ]
    if not shapes:
        return None
    costs = [*map(cycles, shapes)]
    step = shapes[
        plan.choose("shape", costs.index(min(costs)), range(len(shapes)), costs.__getitem__)
    ]
    depths = [x for x in (8, 16, 32, 64) if _fits(replace(step, depth=x), matmul)]
    step = replace(step, depth=plan.choose("depth", step.depth, depths))
    return replace(step, buffers=plan.choose("buffers", 2, (1, 2)))


def _shapes(matmul: Matmul, target: Target) -> Iterator[Multiply]:
    """All that shared memory and the registers allow, each as shallow as it can be."""
    has_mma = matmul.half and target.device != "cuda:sm_75"  # It has no m16n8k16.
    kind, tiles = (Mma, _WARP_TILES) if has_mma else (Multiply, _TILES)
    for rows, columns, tile_rows, tile_columns in pairs(_SIDES, _SIDES, tiles, tiles):
        steps = (kind(rows, columns, depth, tile_rows, tile_columns, 2) for depth in (8, 16, 32))
        step = next((x for x in steps if _fits(x, matmul)), None)
        if step is not None and 2 * WARP <= step.threads <= THREADS:
            yield step


def _fits(step: Multiply, matmul: Matmul) -> bool:
    with suppress(DlcompError):
        step.check(matmul)
        return True
    return False
