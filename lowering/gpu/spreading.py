"""Generates a `Spread`: elementwise kernels, reductions, softmax and normalisation."""

from mlir import ir
from mlir.dialects import memref

from dlcomp.dialects.core import walk
from dlcomp.dialects.symbolic import Size, emit, sizes
from dlcomp.lowering.codegen.lanes import HORIZONTAL
from dlcomp.lowering.codegen.vectorize import Evaluation, Point
from dlcomp.lowering.emit import Values, constant
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.blocks import Block, Counters
from dlcomp.lowering.gpu.grid import WARP
from dlcomp.lowering.gpu.steps import Spread
from dlcomp.lowering.schedule.bodies import read_body
from dlcomp.lowering.schedule.kernel import Stage
from dlcomp.lowering.schedule.long_sums import LONGEST_CHAIN, compensated_add
from dlcomp.lowering.schedule.nest import Mode, Nest
from dlcomp.lowering.schedule.planner import iterations

Accumulators = dict[ir.Value, ir.Value]
"""By temporary."""


class Spreading:
    def __init__(self, nest: Nest, step: Spread) -> None:
        self.nest, self.threads, self.lanes = nest, step.threads, step.lanes
        self.loops = [x for x in nest.shared if x.mode is Mode.SERIAL]
        self.blocks = sizes.ceildiv(iterations(self.loops), self.threads // self.lanes)

    def run(self, block: Block, number: Size, outer: Counters) -> None:
        def all_stages(counters: Counters) -> Values:
            accumulators: Accumulators = {}
            for stage in self.nest.kernel.stages:
                accumulators |= self._stage(block, stage, counters, accumulators)
            return []

        row = number * (self.threads // self.lanes) + block.thread // self.lanes
        if self.lanes == self.threads:
            block.at(row, self.loops, outer, all_stages)
            return
        with grid.one_step(block.writer):
            block.at(row, self.loops, outer, all_stages)

    def _stage(
        self, block: Block, stage: Stage, counters: Counters, finished: Accumulators
    ) -> Accumulators:
        """A thread has the same iterations in each stage, so it reads back only its own stores."""
        nest, body, loops = self.nest, read_body(stage), self.nest.private(stage)
        yielded = zip(stage.outputs, walk.terminator(stage.body).operands, strict=True)
        combiners = {x.buffer: y.owner.operation.name for x, y in yielded if x.is_temporary}

        def step(number: Size, accumulators: list[ir.Value]) -> Values:
            def update(inner: Counters) -> Values:
                known = finished | dict(zip(combiners, accumulators))
                evaluation = Evaluation(block.writer, nest, Point(inner), known.__getitem__)
                results = zip(stage.outputs, evaluation.run(body, stage.outputs))
                return [value for access, value in results if access.is_temporary]

            return block.at(number, loops, counters, update, accumulators)

        def compensated(number: Size, state: list[ir.Value]) -> Values:
            pairs = map(compensated_add, state[::2], step(number, state[1::2]))
            return [value for pair in pairs for value in pair]

        def from_term(first: Size, starts: list[ir.Value]) -> Values:
            limits = first, iterations(loops), self.lanes
            is_short = sizes.at_most(limits[1], LONGEST_CHAIN * self.lanes)
            if is_short or set(combiners.values()) != {"arith.addf"}:
                return block.repeat(limits, starts, step)
            state = [x for start in starts for x in (start, constant(0, start.type))]
            state = block.repeat(limits, state, compensated)
            return [emit("arith.addf", *pair) for pair in zip(state[::2], state[1::2])]

        initial = [nest.kernel.initial[buffer] for buffer in combiners]
        if self.lanes == 1:
            return dict(zip(combiners, from_term(0, initial) if loops else step(0, initial)))
        lane = block.thread % self.lanes
        starts = [
            x
            if (neutral := HORIZONTAL[name][1]) is None
            else _unless_first(block, lane, x, neutral)
            for x, name in zip(initial, combiners.values())
        ]
        parts = from_term(lane, starts)
        return {x: self._combine(block, y, part) for (x, y), part in zip(combiners.items(), parts)}

    def _combine(self, block: Block, combiner: str, total: ir.Value) -> ir.Value:
        """Every lane gets the same bits."""
        for distance in (16, 8, 4, 2, 1):
            total = emit(combiner, total, grid.from_other_lane(total, distance))
        if (warps := self.lanes // WARP) == 1:
            return total
        parts, write = grid.shared_memory(total.type, [warps]), block.writer.write

        def hand_in() -> Values:
            memref.store(total, parts, [write(block.thread // WARP)])
            return []

        block.when(sizes.equal(block.thread % WARP, 0), hand_in)
        whole = memref.load(parts, [write(0)])
        for warp in range(1, warps):
            whole = emit(combiner, whole, memref.load(parts, [write(warp)]))
        return whole


def _unless_first(block: Block, lane: Size, initial: ir.Value, neutral: float) -> ir.Value:
    is_first = block.writer.condition(sizes.equal(lane, 0))
    return emit("arith.select", is_first, initial, constant(neutral, initial.type))
