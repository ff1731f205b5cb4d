"""Prints how evenly each model's work would divide among many cores, from its schedules alone.

The efficiency is the work over the cores times the time, if the pool's threads cost nothing to
start and memory keeps up. Nothing is run.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import pairwise
from typing import Any

import click
import numpy as np
from mlir import ir

from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.attributes import SCHEDULE
from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.tensor import DYNAMIC, current_context, fill_dynamic
from dlcomp.dialects.symbolic import sizes
from dlcomp.dialects.symbolic.size_ir import AxisOf
from dlcomp.dialects.symbolic.sizes import Apply, Atom, Size, Symbol
from dlcomp.lowering.schedule.kernel import Stage, read_parts
from dlcomp.lowering.schedule.nest import Mode, Nest
from dlcomp.lowering.schedule.steps import apply_schedule, from_attribute
from models import MODELS, STANDARD, model_inputs, model_path

CORES = (2, 16, 64)
GRAINS_PER_SHARE = 32
"""As in the pool."""
ELEMENT_WORK = 8
"""In multiply-adds of a matmul: a core does 32 of those in a cycle, but moves about 4 elements."""
DATA_SIZE = 143
"""Stands for each size that is read from data. It is the frames of speech in Piper's case."""

Region = tuple[int, ...]
"""The work of each iteration that the pool is given, in order. Serial code is one iteration."""
Values = dict[Atom, Any]
"""An int for each size, and an array with an axis of its own for each counter."""

_FUNCTIONS: dict[str, Any] = {
    "floordiv": lambda a, b: a // np.maximum(b, 1),
    "min": np.minimum,
    "max": np.maximum,
    "le": lambda a, b: np.less_equal(a, b) * 1,
    "eq": lambda a, b: np.equal(a, b) * 1,
    "select": np.where,
}


@dataclass(frozen=True)
class Call:
    kernel: str
    output: tuple[int, ...]
    regions: tuple[Region, ...]

    @property
    def work(self) -> int:
        return sum(map(sum, self.regions))

    def time(self, cores: int) -> int:
        return sum(pool_time(region, cores) for region in self.regions)


@cache
def pool_time(region: Region, cores: int) -> int:
    """When the last thread finishes, if each claims its grains as in `runtime/pool.c`."""
    if (threads := min(cores, len(region))) <= 1:
        return sum(region)
    count = min(len(region), threads * GRAINS_PER_SHARE)
    before = np.cumsum([0, *region])[[len(region) * n // count for n in range(count + 1)]]
    shares = [range(*x) for x in pairwise(count * n // threads for n in range(threads + 1))]
    free_at = [(0, thread) for thread in range(threads)]
    while any(shares):
        now, thread = heapq.heappop(free_at)
        owner = next(n % threads for n in range(thread, thread + threads) if shares[n % threads])
        share = shares[owner]
        half = (len(share) + 1) // 2
        own = owner == thread
        chunk, shares[owner] = (
            (share[:half], share[half:]) if own else (share[-half:], share[:-half])
        )
        heapq.heappush(free_at, (now + int(before[chunk.stop] - before[chunk.start]), thread))
    return max(free_at)[0]


def evaluate(size: Size, values: Values) -> Any:
    def value(atom: Atom) -> Any:
        if isinstance(atom, Apply):
            return _FUNCTIONS[atom.function](*(evaluate(x, values) for x in atom.arguments))
        return values[atom]

    return sum(math.prod(map(value, term)) * factor for term, factor in sizes.terms(size).items())


def stage_work(nest: Nest, stage: Stage, given: Values) -> Any:
    """For each turn of the K blocks, and each iteration of the grid of parallel loops."""
    loops = nest.around(stage)
    grid = [x for x in loops if x.mode in {Mode.K_BLOCKS, Mode.PARALLEL}]
    bounding = {symbol for x in loops for symbol in sizes.symbols(x.extent)}
    counted = grid + [x for x in loops if x not in grid and x.counter in bounding]
    # The grid is a box, as long as the first blocks are. Iterations that overhang do nothing.
    first = given | {x.counter: 0 for x in loops}
    box = [max(evaluate(x.extent, first), 0) for x in counted]
    values = given | dict(zip((x.counter for x in counted), np.indices(box, sparse=True)))
    work = np.ones(box, np.int64)
    for loop in loops:
        extent = evaluate(loop.extent, values)
        work *= values[loop.counter] < extent if loop in counted else np.maximum(extent, 0)
    turns = box[0] if nest.k_blocks else 1
    work = work.sum(tuple(range(len(grid), len(box)))).reshape(turns, -1)
    if stage is not nest.kernel.stages[0]:
        work[:-1] = 0  # The epilogue follows the last turn only.
    return work if stage.reductions and len(stage.reads) == 2 else work * ELEMENT_WORK


def regions_of(nests: Sequence[Nest], given: Values) -> tuple[Region, ...]:
    parts = [sum(stage_work(x, stage, given) for stage in x.kernel.stages) for x in nests]
    if nests[0].fused:
        parts = [reduce(np.add, parts)]
    return tuple(tuple(turn) for part in parts for turn in np.asarray(part).tolist())


def host_value(size: Size) -> int:
    def value(symbol: Symbol) -> int:
        origin = symbol.origin
        return host_shape(origin.tensor)[origin.axis] if isinstance(origin, AxisOf) else DATA_SIZE

    return int(evaluate(size, {symbol: value(symbol) for symbol in sizes.symbols(size)}))


def host_shape(buffer: ir.Value) -> tuple[int, ...]:
    shape, source = ir.MemRefType(buffer.type).shape, walk.defining(buffer)
    if DYNAMIC not in shape:
        return tuple(shape)
    if source is not None and source.name == "scf.if":
        last = walk.terminator(source.regions[1].blocks[0])
        return host_shape(last.operands[ir.OpResult(buffer).result_number])
    if source is None or source.name not in {"memref.alloc", "memref.view"}:
        raise click.ClickException(f"cannot tell the shape of {buffer}")
    given = map(current_context().analysis.size, list(source.operands)[-shape.count(DYNAMIC) :])
    return tuple(fill_dynamic(shape, map(host_value, given)))


def given_sizes(nests: Sequence[Nest], call: ir.Operation) -> Values:
    """What a call makes of the symbols in its kernel's extents."""
    extents = (axis.extent for nest in nests for axis in nest.kernel.axes.values())
    given: Values = {}
    for symbol in {symbol for extent in extents for symbol in sizes.symbols(extent)}:
        if isinstance(origin := symbol.origin, AxisOf):
            operand = call.operands[ir.BlockArgument(origin.tensor).arg_number]
            given[symbol] = host_shape(operand)[origin.axis]
        else:
            operand = call.operands[ir.BlockArgument(origin).arg_number]
            given[symbol] = host_value(current_context().analysis.size(operand))
    return given


def calls_of(module: ir.Module) -> Iterator[Call]:
    """`module` is at the `memref` stage, and has no loops outside its kernels.

    Of a branch only the else counts: behind Winograd's guard, that is the usual path.
    """
    nests = {
        functions.name_of(kernel): apply_schedule(
            parts, from_attribute(kernel.attributes[SCHEDULE])[: len(parts)]
        )
        for kernel in functions.kernels(module.operation)
        if (parts := read_parts(kernel))
    }
    for call in walk.nested(functions.entry(module.operation), "func.call", "memref.copy"):
        if call.parent.name == "scf.if" and call.block == call.parent.regions[0].blocks[0]:
            continue
        name = functions.callee_of(call) if call.name == "func.call" else "copy"
        shapes = [host_shape(x) for x in call.operands if isinstance(x.type, ir.MemRefType)]
        if name in nests:
            yield Call(name, shapes[-1], regions_of(nests[name], given_sizes(nests[name], call)))
        else:  # It visits its elements in order.
            yield Call(name, shapes[-1], ((max(map(math.prod, shapes)) * ELEMENT_WORK,),))


def measure(name: str) -> Counter[Call]:
    shapes = {port: array.shape for port, array in model_inputs(name).items()}
    module = Pipeline.of(Options(shapes=shapes), end="memref").lower(model_path(name))
    with module.context:
        return Counter(calls_of(module))


def total_time(calls: Counter[Call], cores: int) -> int:
    return sum(call.time(cores) * count for call, count in calls.items())


def losses(calls: Counter[Call], cores: int) -> Iterator[str]:
    """A line for each kernel, the one that keeps cores idle longest first."""
    idle = Counter({x: count * (x.time(cores) - x.work // cores) for x, count in calls.items()})
    for call, time in idle.most_common():
        counts = Counter(map(len, call.regions))
        grids = " + ".join(f"{times} × {count}" for count, times in counts.items())
        yield (
            f"{time / total_time(calls, cores):4.0%} idle, "
            f"{calls[call] * call.work / total_time(calls, 1):5.1%} of the work: "
            f"{calls[call]} × {call.kernel} {list(call.output)}, in {grids} iterations"
        )


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(MODELS)))
@click.option("--worst", default=0, help="Also list this many kernels that lose most at 64 cores.")
def main(names: tuple[str, ...], worst: int) -> None:
    print(f"{'cores':20}", *(f"{cores:5}" for cores in CORES))
    for name in names or [name for name, model in STANDARD.items() if not model.original]:
        calls = measure(name)
        shares = (total_time(calls, 1) / (cores * total_time(calls, cores)) for cores in CORES)
        print(f"{name:20}", *(f"{share:5.0%}" for share in shares), flush=True)
        for _, line in zip(range(worst), losses(calls, CORES[-1])):
            print(f"  {line}")


if __name__ == "__main__":
    main()
