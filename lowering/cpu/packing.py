"""Generates a schedule's `PackPanel` step."""

from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.core import DYNAMIC, walk
from dlcomp.dialects.symbolic import Size, emit, index_constant, sizes
from dlcomp.lowering.codegen.lanes import VectorWriter
from dlcomp.lowering.codegen.scratch import allocate_scratch
from dlcomp.lowering.codegen.transposing import QUAD, can_transpose
from dlcomp.lowering.codegen.vectorize import Evaluation, Point
from dlcomp.lowering.cpu.loop_writer import LoopWriter, State
from dlcomp.lowering.emit import element_bytes, element_type
from dlcomp.lowering.schedule.bodies import MULTIPLY_ADD, Body, Compute, Read
from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.matmul import Operand, panel_and_streamed
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest
from dlcomp.lowering.schedule.steps import Split, Unroll


@dataclass(frozen=True)
class PackedPanel:
    """One thread's scratch for the panel's elements, in the order in which a tile reads them."""

    operand: Operand
    loops: list[Loop]
    access: Access
    update: Body
    """What the first stage is left with."""

    @staticmethod
    def allocate(nest: Nest, writer: VectorWriter) -> "PackedPanel":
        panel, streamed = panel_and_streamed(nest)
        (accumulator,) = (first := nest.kernel.stages[0]).outputs
        (columns,) = (x for x in nest.shared if x.mode is Mode.VECTOR)
        width = sizes.ceildiv(columns.span, columns.lanes) * columns.lanes
        loops, element = [*nest.private(first), columns], element_type(accumulator.buffer.type)
        spans: list[Size] = [*(x.span for x in loops[:-1]), width]
        count = sizes.bounds(sizes.product(spans))[1]
        # The runtime must know the size before the threads start.
        with ir.InsertionPoint.at_block_begin(walk.body(nest.kernel.function)):
            size = index_constant(
                sizes.bounds(sizes.ceildiv(count * element_bytes(element), 64))[1] * 64
            )
        to = ir.MemRefType.get([DYNAMIC], element)
        row = emit("memref.view", allocate_scratch(size), *writer.write_all([0, count]), to=to)
        writer.place(row, row)
        access = Access(
            row, sizes.dot([x.counter.expr for x in loops], sizes.row_major_strides(spans))
        )
        operands = streamed.body.results[0], Read(access), Read(accumulator)
        step = Compute(MULTIPLY_ADD, operands, element, {}, accumulator.buffer.location, None)
        return PackedPanel(panel, loops, access, Body([*streamed.body.steps, step], [step]))

    def fill(self, part: LoopWriter) -> None:
        nest, (*summed, columns) = part.nest, self.loops
        gathered = [x for x in self.operand.reads if nest.stride(x, columns) not in (0, 1)]
        last = summed[-1] if summed else None
        if last and not last.is_expanded and any(can_transpose(nest, x, last) for x in gathered):
            quad = f"{last.name}_quad"
            nest = Unroll(quad).apply(Split(last.name, QUAD, quad).apply(nest))
            summed[-1:] = nest[last.name], nest[quad]

        def store(points: list[Point], state: State) -> State:
            for point in points:
                Evaluation(part.writer, nest, point).run(self.operand.body, [self.access])
            return state

        part.nested([*summed, columns], [Point()], {}, store)
