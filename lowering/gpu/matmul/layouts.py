"""Where the elements of an operand's tile lie in shared memory.

An element has an `index`, which is its row or its column of the result, and a `step` of the sum.
"""

from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.symbolic import Size, Symbol
from dlcomp.lowering.codegen.lanes import VectorWriter
from dlcomp.lowering.emit import convert, integer_type, op

CHUNK_BYTES, BANKS_BYTES = 16, 128
"""What one thread moves at once, and what all banks hold side by side."""


@dataclass(frozen=True)
class Padded:
    """Step by step. The padding spreads the stores of a transposition over the banks."""

    side: int
    depth: int
    is_along_sum, alignment = False, CHUNK_BYTES

    @property
    def cells(self) -> int:
        return self.depth * (self.side + 4)

    def address(self, _: VectorWriter, index: Size, step: Size) -> Size:
        return step * (self.side + 4) + index


@dataclass(frozen=True)
class Swizzled:
    """As tensor cores read it: in panels of lines of at most 128 bytes.

    The chunks of each line are permuted, so that one chunk of 8 lines covers all banks.
    """

    side: int
    depth: int
    cell_bytes: int
    is_along_sum: bool
    """Whether adjacent elements are adjacent steps."""

    @property
    def cells(self) -> int:
        return self.side * self.depth

    @property
    def line_bytes(self) -> int:
        return min(BANKS_BYTES, self.cell_bytes * (self.depth if self.is_along_sum else self.side))

    @property
    def alignment(self) -> int:
        return 8 * self.line_bytes

    @property
    def panel_bytes(self) -> int:
        return self.line_bytes * (self.side if self.is_along_sum else self.depth)

    def unswizzled(self, index: Size, step: Size) -> Size:
        line, along = (index, step) if self.is_along_sum else (step, index)
        length, panel = self.line_bytes // self.cell_bytes, self.panel_bytes // self.cell_bytes
        return along // length * panel + line * length + along % length

    def address(self, writer: VectorWriter, index: Size, step: Size) -> Size:
        """It is aligned as the unswizzled one is, up to a chunk."""
        chunk, turns = CHUNK_BYTES // self.cell_bytes, self.line_bytes // CHUNK_BYTES
        plain = self.unswizzled(index, step)
        inside = plain // chunk % (period := 8 * turns)

        def permuted() -> ir.Value:
            narrow = convert("arith.index_cast", writer.write(inside), integer_type(32))
            whole = op("arith.xori", narrow, op("arith.shrui", narrow, 3))
            return convert("arith.index_castui", whole, ir.IndexType.get())

        swizzled = Symbol("chunk", writer.once(("swizzled", inside), permuted), limit=period)
        return plain + (swizzled.expr - inside) * chunk


Layout = Padded | Swizzled
