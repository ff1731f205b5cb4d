"""Generates a scheduled script's loops for a GPU: on scalars, with parallel ones only marked."""

from mlir import ir

from dlcomp.dialects.attributes import MODE
from dlcomp.lowering.script.codegen.expansion import Expansion
from dlcomp.lowering.script.codegen.loops import Generator
from dlcomp.lowering.script.codegen.point import Point
from dlcomp.lowering.script.codegen.syntax import For, Instance, nested
from dlcomp.lowering.script.polyhedral.program import IF_ADJACENT
from dlcomp.lowering.script.polyhedral.steps import Scheduled


class _WithoutVectors(Expansion):
    def width(self, loop: For, point: Point) -> int:
        return 1


class MarkingGenerator(Generator):
    def __init__(self, scheduled: Scheduled) -> None:
        super().__init__(scheduled)
        self.expansion = _WithoutVectors(scheduled.target)

    def _loop(self, node: For, point: Point) -> None:
        """A loop that copies or clears is shared by a block's threads, unasked."""
        elements = (
            x for each in nested(node.body) if isinstance(each, Instance) for x in each.elements
        )
        is_copy = node.mark == IF_ADJACENT and not any(x.access.combiner for x in elements)
        if node.mark.kind != "parallel" and not is_copy:
            super()._loop(node, point)
            return
        mode = "threadIdx.x" if is_copy else node.mark.detail or "parallel"

        def body(_: object) -> None:
            loop = ir.InsertionPoint.current.block.owner
            loop.attributes[MODE] = ir.StringAttr.get(mode)
            self._block(node.body, point)

        start = point.size(node.start)
        self._repeat(node.counter, (start, start + point.size(node.count), 1), body)
