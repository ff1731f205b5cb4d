"""Chooses a matmul's step for a GPU, by a model of how long each would take."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from dlcomp.errors import DlcompError
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.gpu.grid import WARP
from dlcomp.lowering.gpu.steps import REGISTERS_PER_BLOCK, Mma, Multiply, SplitWgmma, Wgmma
from dlcomp.lowering.schedule.matmul import Matmul
from dlcomp.lowering.schedule.planner import Planner, iterations
from dlcomp.target.gpus import Gpu, gpu_of

_FEWEST_SUMS = 64
"""With fewer in each matrix, a matmul is a reduction like any other."""
_SIDES, _SPLITS = (16, 32, 64, 128, 256), (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128)
_MOST_THREADS = 256


@dataclass(frozen=True)
class _Kind:
    tile_rows: tuple[int, ...]
    tile_columns: tuple[int, ...]
    depths: tuple[int, ...]
    """The best first, as of the buffers."""
    buffers: tuple[int, ...]
    products_per_cycle: int
    """Of one multiprocessor."""


_KINDS = {
    Multiply: _Kind((2, 4, 8, 16), (2, 4, 8), (16, 8), (2,), 128),
    Mma: _Kind((16, 32, 64), (16, 32, 64), (32, 16), (3, 2), 2048),
    Wgmma: _Kind((64,), _SIDES, (64,), (4, 3, 2), 4096),
    SplitWgmma: _Kind((64,), _SIDES[:-1], (32,), (2,), 341),
}


def choose_multiply(plan: Planner, matmul: Matmul, threads: int | None) -> Multiply | None:
    """With that count of `threads`, if one is given."""
    axes, gpu = matmul.axes, gpu_of(plan.target.device)
    groups = axes.batch, axes.rows, axes.columns, axes.summed
    batch, rows, columns, depth = (plan.typical(iterations(x)) for x in groups)
    problem = Problem(batch, rows, columns, depth, bool(plan.nest.fused))
    shapes = [x for x in _shapes(matmul, gpu) if threads in (None, x.threads)]
    if rows * columns < _FEWEST_SUMS or (min(rows, columns) < 8 and depth < 64) or not shapes:
        return None

    def cycles(step: Multiply) -> float:
        return problem.cycles(step, matmul, gpu)

    splits = (1,) if problem.is_fused else _SPLITS
    shapes = [min((replace(x, splits=n) for n in splits), key=cycles) for x in shapes]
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
        blocks = (
            self.batch * step.splits * -(-self.rows // step.rows) * -(-self.columns // step.columns)
        )
        each = blocks if self.is_fused else -(-blocks // gpu.multiprocessors)
        by_registers = REGISTERS_PER_BLOCK // (step.threads * step.registers(matmul))
        room = max(1, min(by_registers, 227 * 1024 // step.shared_bytes(matmul.element)))
        turns, area = -(-self.depth // (step.depth * step.splits)), step.rows * step.columns
        size = 2 if step.is_narrow else element_bytes(matmul.element)
        fetched = (step.rows + step.columns) * step.depth * size
        arithmetic = area * step.depth / _KINDS[type(step)].products_per_cycle
        read = area * step.depth * (1 / step.tile_rows + 1 / step.tile_columns) * size
        read *= {Multiply: 1 / 2, SplitWgmma: 3}.get(type(step), 1)
        traffic = (read + fetched * (1 + step.pieces)) / 128
        turn = max(arithmetic, traffic, fetched / 40) + 0.2 * min(arithmetic, traffic)
        latency = 2500 + turns * max(200, (0 if step.is_narrow else 700) - turn)
        total = each * (turns * turn + area / 6) + -(-each // room) * latency
        joined = self.batch * self.rows * self.columns * (step.splits + 1) * 4
        return total + (step.splits > 1) * (4000 + joined / (20 * gpu.multiprocessors))


def _shapes(matmul: Matmul, gpu: Gpu) -> Iterator[Multiply]:
    """All that shared memory and the registers allow."""
    tensor = [Wgmma, Mma] if matmul.half else [SplitWgmma]
    for kind in (*tensor, Multiply):
        own = _KINDS[kind]
        for rows, columns, down, across in product(_SIDES, _SIDES, own.tile_rows, own.tile_columns):
            each = product(own.depths, own.buffers)
            steps = (kind(rows, columns, depth, down, across, buffers) for depth, buffers in each)
            step = next((x for x in steps if _fits(x, matmul, gpu)), None)
            if step is not None and 2 * WARP <= step.threads <= _MOST_THREADS:
                yield step


def _fits(step: Multiply, matmul: Matmul, gpu: Gpu) -> bool:
    with suppress(DlcompError):
        step.check(matmul)
        return step.runs_on(gpu) and step.shared_bytes(matmul.element) <= gpu.shared_bytes
    return False
