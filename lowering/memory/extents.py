"""The sizes of a function's buffers, followed through branches and loops."""

from collections.abc import Iterable, Sequence

from mlir import ir

from dlcomp.dialects.core import DYNAMIC, Sizes, current_context, fill_dynamic, walk
from dlcomp.dialects.symbolic import AxisOf, Size, Symbol, size_rule, sizes
from dlcomp.dialects.symbolic.shape_analysis import DEEPEST_SHAPE, abbreviated, is_too_long
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.memory.timeline import Timeline
from dlcomp.lowering.memory.views import is_buffer


class Extents:
    """Supposes that no loop changes a size, and reads the function again for each that does."""

    def __init__(self, function: ir.Operation, timeline: Timeline) -> None:
        self._timeline = timeline
        self._varying: set[tuple[ir.Value, int]] = set()
        entry, analysis, supposed = walk.body(function), current_context().analysis, None
        while supposed != self._varying:
            supposed = set(self._varying)
            self._shapes = {x: analysis.shape(x) for x in entry.arguments if is_buffer(x)}
            self._sizes: dict[ir.Value, Size] = {}
            self._read(entry)

    def shape(self, buffer: ir.Value) -> Sizes:
        if buffer not in self._shapes:
            self._record(buffer, [None] * ir.MemRefType(buffer.type).rank)
        return self._shapes[buffer]

    def bytes(self, buffer: ir.Value) -> Size:
        return sizes.product(self.shape(buffer)) * element_bytes(buffer.type)

    def size(self, index: ir.Value) -> Size:
        if index not in self._sizes:
            self._sizes[index] = Symbol("?", index, low=-(2**63), high=2**63 - 1).expr
        return self._sizes[index]

    def is_known(self, buffer: ir.Value, time: int) -> bool:
        return all(self._timeline.is_known(size, time) for size in self.shape(buffer))

    def rename(self, old: ir.Value, new: ir.Value) -> None:
        self._shapes.setdefault(new, self.shape(old))

    def _record(self, buffer: ir.Value, shape: Iterable[Size | None]) -> None:
        """The type's static sizes win, and an unknown one becomes a symbol."""
        known = []
        for axis, (static, size) in enumerate(zip(ir.MemRefType(buffer.type).shape, shape)):
            size = size if static == DYNAMIC else static
            known.append(Symbol("?", AxisOf(buffer, axis)).expr if size is None else size)
        self._shapes[buffer] = tuple(known)

    def _read(self, block: ir.Block) -> list[ir.Value]:
        """Gives the operands of the terminator."""
        *operations, terminator = walk.operations(block)
        for operation in operations:
            if len(operation.regions) > 0:
                self._read_regions(operation)
            elif len(operation.results) == 1:
                self._read_result(operation)
        return list(terminator.operands)

    def _read_result(self, operation: ir.Operation) -> None:
        result, operands = operation.result, list(operation.operands)
        match operation.name:
            case "memref.alloc" | "memref.view":
                given = map(
                    self.size, operands[2:] if operation.name == "memref.view" else operands
                )
                self._record(result, fill_dynamic(ir.MemRefType(result.type).shape, given))
            case "memref.cast":
                self._record(result, self.shape(operands[0]))
            case "memref.dim":
                axis, shape = self.size(operands[1]), self.shape(operands[0])
                if isinstance(axis, int) and 0 <= axis < len(shape):
                    self._sizes[result] = shape[axis]
            case _ if rule := size_rule(operation):
                size = rule(*map(self.size, operands))
                is_long = is_too_long(size, DEEPEST_SHAPE)
                self._sizes[result] = abbreviated(size, result) if is_long else size

    def _read_regions(self, operation: ir.Operation) -> None:
        blocks, results = walk.blocks(operation), list(operation.results)
        match operation.name:
            case "scf.if":
                for result, *choices in zip(results, *map(self._read, blocks)):
                    if is_buffer(result):
                        axes = zip(*map(self.shape, choices))
                        self._record(result, [a if a == b else None for a, b in axes])
            case "scf.for":
                carried = list(blocks[0].arguments)[1:]
                self._enter(carried, list(operation.operands)[3:])
                self._repeat(carried, self._read(blocks[0]))
                self._leave(operation, results, carried)
            case "scf.while":
                carried = list(blocks[0].arguments)
                self._enter(carried, list(operation.operands))
                _, *forwarded = self._read(blocks[0])
                self._leave(operation, list(blocks[1].arguments), forwarded)
                self._repeat(carried, self._read(blocks[1]))
                self._leave(operation, results, forwarded)

    def _enter(self, carried: Sequence[ir.Value], initial: Sequence[ir.Value]) -> None:
        for argument, first in zip(carried, initial):
            if is_buffer(argument):
                axes = enumerate(self.shape(first))
                self._record(
                    argument, [None if (argument, i) in self._varying else n for i, n in axes]
                )

    def _repeat(self, carried: Sequence[ir.Value], yielded: Sequence[ir.Value]) -> None:
        for argument, value in zip(carried, yielded):
            if is_buffer(argument):
                axes = enumerate(zip(self.shape(argument), self.shape(value)))
                self._varying.update((argument, i) for i, (old, new) in axes if old != new)

    def _leave(
        self, loop: ir.Operation, receivers: Sequence[ir.Value], values: Sequence[ir.Value]
    ) -> None:
        """What a region computes means nothing outside it."""
        is_known, start = self._timeline.is_known, self._timeline.start[loop]
        for receiver, value in zip(receivers, values):
            if is_buffer(receiver):
                shape = self.shape(value)
                self._record(receiver, [n if is_known(n, start) else None for n in shape])
