"""Chooses a matmul's step for a GPU, by a model of how long each would take."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from dlcomp.errors import DlcompError
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.gpu.grid import WARP
from dlcomp.lowering.gpu.matmul.layouts import BANKS_BYTES
from dlcomp.lowering.gpu.steps import REGISTERS_PER_BLOCK, Mma, Multiply, SplitWgmma, Wgmma
from dlcomp.lowering.schedule.matmul import Matmul
from dlcomp.lowering.schedule.planner import Planner, iterations
from dlcomp.target.gpus import Gpu, gpu_of

_FEWEST_SUMS = 64
"""With fewer in each matrix, a matmul is a reduction like any other."""
_SIDES, _SPLITS = (16, 32, 64, 128, 256), (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128)
_MOST_THREADS, _MOST_SUMS = 256, 128 * 128
"""Of a block. With more sums it is alone on its multiprocessor, which idles at each barrier."""
_UNUSED_REGISTERS = 24
"""Of those that a step allows for, as a rule."""
_LOAD_LATENCY, _COPY_LATENCY, _BLOCK_LATENCY, _LAUNCH_LATENCY = 700, 1200, 2500, 4000
"""In cycles of an H100, as are the rates of a multiprocessor below."""
_FETCHED_BYTES_PER_CYCLE, _JOINED_BYTES_PER_CYCLE, _RESULTS_PER_CYCLE = 40, 20, 6


@dataclass(frozen=True)
class _Kind:
    tile_rows: tuple[int, ...]
    tile_columns: tuple[int, ...]
    depths: tuple[int, ...]
    """The best first, as of the buffers."""
    buffers: tuple[int, ...]
    products_per_cycle: int
    """Of one multiprocessor."""
    reads: float = 1
    """How often a tile's operands pass through the banks. Threads share theirs in part."""


_KINDS = {
    Multiply: _Kind((2, 4, 8), (2, 4, 8), (16, 8), (2,), 128, reads=1 / 2),
    Mma: _Kind((16, 32, 64), (16, 32, 64), (32, 16), (3, 2), 1536),
    Wgmma: _Kind((64,), _SIDES, (64,), (6, 4, 3), 4096),
    SplitWgmma: _Kind((64,), _SIDES[:-1], (32,), (2,), 341, reads=3),
}


def choose_multiply(plan: Planner, matmul: Matmul, threads: int | None) -> Multiply | None:
    """With that count of `threads`, if one is given."""
    axes, gpu = matmul.axes, gpu_of(plan.target.device)
    groups = axes.batch, axes.rows, axes.columns, axes.summed
    batch, rows, columns, depth = (plan.typical(iterations(x)) for x in groups)
    problem = Problem(batch, rows, columns, depth, bool(plan.nest.fused))
    if rows * columns < _FEWEST_SUMS or (min(rows, columns) < 8 and depth < 64):
        return None
    if not (shapes := [x for x in _shapes(matmul, gpu) if threads in (None, x.threads)]):
        return None

    def cycles(step: Multiply) -> float:
        return problem.cycles(step, matmul, gpu)

    splits = (1,) if problem.is_fused else _SPLITS

    def at_its_best(step: Multiply) -> Multiply:
        fewer = [x for x in _KINDS[type(step)].buffers if 3 <= x < step.buffers]
        others = product([step.buffers, *fewer], splits)
        return min((replace(step, buffers=x, splits=y) for x, y in others), key=cycles)

    shapes = [*map(at_its_best, shapes)]
    costs = [*map(cycles, shapes)]
    best = costs.index(min(costs))
    step = shapes[plan.choose("shape", best, range(len(shapes)), costs.__getitem__)]
    for name, options in {
        "splits": splits,
        "depth": (8, 16, 32, 64),
        "buffers": range(1, 7),
    }.items():
        others = {x: y for x in options if _fits(y := replace(step, **{name: x}), matmul, gpu)}
        estimates = {x: cycles(y) for x, y in others.items()}
        step = others[plan.choose(name, getattr(step, name), others, estimates.__getitem__)]
    return step


@dataclass(frozen=True)
class Problem:
    batch: int
    rows: int
    columns: int
    depth: int
    is_fused: bool

    def cycles(self, step: Multiply, matmul: Matmul, gpu: Gpu) -> float:
        """A multiprocessor works through its blocks, and waits once for all that it holds."""
        tiles = self.batch * -(-self.rows // step.rows) * -(-self.columns // step.columns)
        blocks = (
            tiles * step.splits if self.is_fused else -(-tiles * step.splits // gpu.multiprocessors)
        )
        by_registers = REGISTERS_PER_BLOCK // (
            step.threads * (step.registers(matmul) - _UNUSED_REGISTERS)
        )
        held = max(1, min(by_registers, gpu.all_shared_bytes // step.shared_bytes(matmul.element)))
        turns, turn = -(-self.depth // (step.depth * step.splits)), _cycles_of_a_turn(step, matmul)
        ahead = max(1, step.buffers - 1 - isinstance(step, Wgmma))
        stall = (
            max(_COPY_LATENCY / ahead - turn, 100)
            if step.is_narrow
            else max(_LOAD_LATENCY - turn, 200)
        )
        work = turns * turn + step.rows * step.columns / _RESULTS_PER_CYCLE
        total = blocks * work + -(-blocks // held) * (_BLOCK_LATENCY + turns * stall)
        if step.splits == 1:
            return total
        joined = (
            self.batch
            * self.rows
            * self.columns
            * (step.splits + 1)
            * element_bytes(matmul.element)
        )
        return total + _LAUNCH_LATENCY + joined / (_JOINED_BYTES_PER_CYCLE * gpu.multiprocessors)


def _cycles_of_a_turn(step: Multiply, matmul: Matmul) -> float:
    """Arithmetic, shared memory and the L2 cache work side by side, though not quite."""
    kind, products = _KINDS[type(step)], step.rows * step.columns * step.depth
    size = 2 if step.is_narrow else element_bytes(matmul.element)
    fetched = (step.rows + step.columns) * step.depth * size
    read = kind.reads * products * (1 / step.tile_rows + 1 / step.tile_columns) * size
    busy = products / kind.products_per_cycle, (read + fetched * (1 + step.pieces)) / BANKS_BYTES
    return max(*busy, fetched / _FETCHED_BYTES_PER_CYCLE) + min(busy) / 5


def _shapes(matmul: Matmul, gpu: Gpu) -> Iterator[Multiply]:
    """All that shared memory and the registers allow, each with the most buffers."""
    halves = [Wgmma if gpu.has_wgmma else Mma] if matmul.half else []
    for kind in (*(halves or [SplitWgmma]), Multiply):
        own = _KINDS[kind]
        for rows, columns, down, across in product(_SIDES, _SIDES, own.tile_rows, own.tile_columns):
            each = product(own.depths, own.buffers)
            steps = (kind(rows, columns, depth, down, across, buffers) for depth, buffers in each)
            step = next((x for x in steps if _fits(x, matmul, gpu)), None)
            is_in_bounds = kind is Wgmma or rows * columns <= _MOST_SUMS
            if step is not None and 2 * WARP <= step.threads <= _MOST_THREADS and is_in_bounds:
                yield step


def _fits(step: Multiply, matmul: Matmul, gpu: Gpu) -> bool:
    with suppress(DlcompError):
        step.check(matmul)
        return step.runs_on(gpu) and step.shared_bytes(matmul.element) <= gpu.shared_bytes
    return False
