"""From a thread's sums to the places in the result that they belong to."""

from collections.abc import Iterator
from itertools import islice

from mlir import ir

from dlcomp.dialects.dlgraph.contraction import Contraction
from dlcomp.dialects.symbolic import Size
from dlcomp.lowering.codegen.lanes import VectorWriter
from dlcomp.lowering.gpu.blocks import Block, Place
from dlcomp.lowering.gpu.matmul.tiles import Results
from dlcomp.lowering.gpu.runs import Run, joined, longest_run, run_together
from dlcomp.lowering.schedule.bodies import read_body
from dlcomp.lowering.schedule.nest import Loop, Nest

Placed = Iterator[tuple[Place, ir.Value]]
_RUNS_AT_ONCE = 8


def in_runs(
    block: Block, axes: Contraction[Loop], results: Results, corner: tuple[Size, Size], batch: Place
) -> Placed:
    """They are cut shorter where the columns are no multiple of them."""
    for row, column, sums in results:
        line = block.place(corner[0] + row, axes.rows, batch)
        width = longest_run(axes.columns, len(sums))
        for n in range(0, len(sums), width):
            place = block.place((corner[1] + column + n) // width, axes.columns, line, width)
            yield place, joined(sums[n : n + width])


def finish(writer: VectorWriter, nest: Nest, sums: Placed) -> None:
    summing, stage = nest.kernel.stages
    accumulator, body = summing.outputs[0].buffer, read_body(stage)
    while group := [*islice(sums, _RUNS_AT_ONCE)]:
        runs = [Run(writer, nest, place, {accumulator: value}) for place, value in group]
        run_together(runs, body, stage.outputs)
