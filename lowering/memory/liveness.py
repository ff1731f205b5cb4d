"""Which memory each value of a function may stand for, and when that is read and written.

A loop owns what it carries: its arguments and its results are buffers of their own, and a buffer
that is handed to one counts as overwritten. `separate-loop-buffers` makes that true.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.dialects.core.locations import LocatedError
from dlcomp.dialects.symbolic import Size
from dlcomp.lowering.memory.extents import Extents
from dlcomp.lowering.memory.kernels import Callees
from dlcomp.lowering.memory.roles import Role
from dlcomp.lowering.memory.timeline import LOOPS, Timeline
from dlcomp.lowering.memory.views import VIEW_OPS, is_buffer

_READERS = {"memref.load", "func.return", "scf.yield"}


@dataclass(frozen=True)
class Use:
    operation: ir.Operation
    time: int
    value: ir.Value
    """The operand, which may be a view."""
    writes: bool


@dataclass(eq=False)
class Buffer:
    """Memory that no other `Buffer` overlaps."""

    value: ir.Value
    size: Size
    depth: int
    """How many loops are around its definition."""
    is_owned: bool
    """An input or a weight is not: it must outlast the run as it is."""
    aliases: list[ir.Value] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    writes: list[Use] = field(default_factory=list)
    first: int = 2**62
    last: int = -1
    """A use in a loop that the buffer is defined outside of lasts as long as that loop."""

    @property
    def allocation(self) -> ir.Operation | None:
        source = walk.defining(self.value)
        return source if source is not None and source.name == "memref.alloc" else None

    def is_written(self, after: int, until: int) -> bool:
        return any(after < use.time <= until for use in self.writes)


@dataclass(frozen=True)
class Part:
    """A stretch of a buffer, in bytes."""

    buffer: Buffer
    start: Size
    size: Size

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.size == self.buffer.size


class Liveness:
    def __init__(self, function: ir.Operation) -> None:
        self.timeline = Timeline(function)
        self.extents = Extents(function, self.timeline)
        self.callees = Callees(function)
        self.buffers: list[Buffer] = []
        self.parts: dict[ir.Value, list[Part]] = {}
        """What each value stands for: one of several, if it comes out of a branch."""
        self._define(list(walk.body(function).arguments), 0, is_owned=False)
        self._read(walk.body(function))

    def sole_part(self, value: ir.Value) -> Part | None:
        return parts[0] if len(parts := self.parts[value]) == 1 else None

    def fresh_at(self, value: ir.Value, operation: ir.Operation) -> Buffer | None:
        """The buffer that `value` allocates, if nothing comes between that and `operation`."""
        start, part = self.timeline.start, self.sole_part(value)
        if part is None or part.buffer.value != value or part.buffer.allocation is None:
            return None
        is_next = part.buffer.first == start[operation] and all(
            start.get(user, -1) >= start[operation] for user in walk.users(value)
        )
        return part.buffer if is_next and part.buffer.allocation.block == operation.block else None

    def replace(self, buffer: Buffer, value: ir.Value, places: Sequence[Part]) -> None:
        """Puts `value`, which is at one of `places`, in the stead of a buffer."""
        for alias in buffer.aliases:
            self._alias(alias, list(_moved(self.parts[alias], buffer, places)))
        self._alias(value, places)
        self.extents.rename(buffer.value, value)
        for place in places:
            for use in buffer.uses:
                self._add(use, place.buffer)
        buffer.value.replace_all_uses_with(value)

    def _define(self, values: Sequence[ir.Value], depth: int, *, is_owned: bool) -> None:
        for value in filter(is_buffer, values):
            self.buffers.append(buffer := Buffer(value, self.extents.bytes(value), depth, is_owned))
            self._alias(value, [Part(buffer, 0, buffer.size)])

    def _alias(self, value: ir.Value, parts: Sequence[Part]) -> None:
        known = {part.buffer for part in self.parts.get(value, ())}
        self.parts[value] = list(dict.fromkeys(parts))
        for buffer in dict.fromkeys(x.buffer for x in parts if x.buffer not in known):
            buffer.aliases.append(value)

    def _add(self, use: Use, buffer: Buffer) -> None:
        span = self.timeline.span(use.operation, buffer.depth)
        buffer.first = min(buffer.first, self.timeline.start[span])
        # A loop has taken what it is handed before its body begins.
        end = use.time if span == use.operation else self.timeline.end[span]
        buffer.last = max(buffer.last, end)
        buffer.uses.append(use)
        if use.writes:
            buffer.writes.append(use)

    def _read(self, block: ir.Block) -> None:
        for operation in walk.operations(block):
            name, depth = operation.name, len(self.timeline.loops[operation])
            if name in VIEW_OPS:
                self._read_view(operation)
            elif name != "memref.dim":
                self._read_uses(operation)
                for inner in walk.blocks(operation):
                    self._define(list(inner.arguments), depth + 1, is_owned=name in LOOPS)
                    self._read(inner)
                self._read_results(operation, depth)

    def _read_view(self, operation: ir.Operation) -> None:
        parts = self.parts[operation.operands[0]]
        if operation.name == "memref.view":
            shift = self.extents.size(operation.operands[1])
            size = self.extents.bytes(operation.result)
            parts = [Part(part.buffer, part.start + shift, size) for part in parts]
        self._alias(operation.result, parts)

    def _read_uses(self, operation: ir.Operation) -> None:
        for number, value in enumerate(operation.operands):
            if parts := self.parts.get(value):
                time, writes = self.timeline.start[operation], self._writes(operation, number)
                for buffer in dict.fromkeys(part.buffer for part in parts):
                    self._add(Use(operation, time, value, writes), buffer)

    def _writes(self, operation: ir.Operation, number: int) -> bool:
        if callee := self.callees.of(operation):
            return callee.roles[number] is not Role.IN
        if operation.name == "memref.copy":
            return number == 1
        return is_handover(operation) or operation.name not in _READERS

    def _read_results(self, operation: ir.Operation, depth: int) -> None:
        results = list(operation.results)
        if operation.name == "scf.if":
            yields = (walk.terminator(block).operands for block in walk.blocks(operation))
            for result, *choices in zip(results, *yields):
                if is_buffer(result):
                    self._alias(result, [part for x in choices for part in self.parts[x]])
        elif operation.name in ("memref.alloc", "memref.get_global", *LOOPS):
            self._define(results, depth, is_owned=operation.name != "memref.get_global")
        elif any(map(is_buffer, results)):
            raise LocatedError(operation.location, f"cannot plan the memory of {operation.name}")


def is_handover(operation: ir.Operation) -> bool:
    """Whether the operands go to the arguments or the results of a loop."""
    if operation.name in {"scf.yield", "scf.condition"}:
        return operation.parent is not None and operation.parent.name in LOOPS
    return operation.name in LOOPS


def _moved(parts: Sequence[Part], buffer: Buffer, places: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        if part.buffer is not buffer:
            yield part
        elif part.is_whole:
            yield from places
        else:
            yield from (replace(x, start=x.start + part.start, size=part.size) for x in places)
