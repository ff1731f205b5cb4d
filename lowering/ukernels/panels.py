"""Reads a panel of block-quantized weights: as it is packed, or unpacked for many rows to use."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from mlir import ir

from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph.block_formats import (
    GROUP,
    LINE,
    PANEL,
    STEP,
    STEPS,
    BlockFormat,
    byte_mask,
)
from dlcomp.dialects.dlgraph.blocks import BlockGather
from dlcomp.dialects.symbolic import Size, emit, opaque, sizes
from dlcomp.lowering.emit import convert, integer_type, multiply_add, op
from dlcomp.lowering.ukernels.writer import WORD, KernelWriter, lane

SCALE, MINIMUM = 0, 1


def parts_of(format: BlockFormat) -> int:
    """How many scales a group has."""
    return GROUP // (format.sub_block or GROUP)


@dataclass(frozen=True)
class PackedPanel:
    """Its methods give a vector, for the rows from `row` on."""

    writer: KernelWriter
    format: BlockFormat
    base: ir.Value
    start: Size

    def values(self, group: Size, step: int, row: Size) -> ir.Value:
        w, planes = self.writer, []
        for low, width in self.format.planes:
            line, shift = divmod(step * width, 8)
            at = self.values_at(group) + (low + line) * LINE + row * STEP
            bits = w.once((self.base, at, "line"), lambda at=at: w.load(self.base, at, w.ints))  # type: ignore[misc]
            if shift != low:
                bits = op("arith.shrui" if shift > low else "arith.shli", bits, abs(shift - low))
            planes.append(bits if width == 8 else op("arith.andi", bits, byte_mask(width) << low))
        return reduce(lambda x, y: op("arith.ori", x, y), planes)

    def term(self, kind: int, group: Size, part: int, row: Size) -> ir.Value:
        """`kind` is `SCALE` or `MINIMUM`."""
        w, format, (record, inner) = self.writer, self.format, self._record(group)
        at = record + (kind * PANEL + row) * format.scale_bytes
        value = w.load_floats(self.base, at, np.dtype(f"f{format.scale_bytes}"))
        if not format.sub_block:
            return value
        number = kind * format.sub_blocks + inner * parts_of(format) + part
        at = record + format.factors_start + number * PANEL + row
        factors = w.load(self.base, at, w.vector(integer_type(8)))
        return op("arith.mulf", value, convert("arith.sitofp", factors, w.float))

    def values_at(self, group: Size) -> Size:
        record, inner = self._record(group)
        return record + self.format.values_start + inner * self.format.bits * LINE

    def prefetch(self, group: Size, ahead: int) -> None:
        """A group's share of the bytes."""
        share = -(-self.format.record_bytes * GROUP // self.format.block)
        self.writer.prefetch(self.base, self.start + group * share + ahead, share)

    def _record(self, group: Size) -> tuple[Size, Size]:
        groups = self.format.block // GROUP
        return self.start + group // groups * self.format.record_bytes, group % groups


@dataclass(frozen=True)
class UnpackedPanel:
    """In scratch. Each group has a byte for each value, and then its terms in float32."""

    writer: KernelWriter
    format: BlockFormat
    base: ir.Value

    @staticmethod
    def group_bytes(format: BlockFormat) -> int:
        return STEPS * LINE + (1 + format.has_minima) * parts_of(format) * PANEL * WORD

    def fill(self, source: PackedPanel, group: Size) -> None:
        w = self.writer
        for row in range(0, PANEL, w.lanes):
            for step in range(STEPS):
                w.store(source.values(group, step, row), self.base, self._at(group, step, row))
            for kind, part in np.ndindex(1 + self.format.has_minima, parts_of(self.format)):
                at = self._at(group, self._line(kind, part), row)
                w.store(source.term(kind, group, part, row), self.base, at)

    def values(self, group: Size, step: int, row: Size) -> ir.Value:
        return self.writer.load(self.base, self._at(group, step, row), self.writer.ints)

    def term(self, kind: int, group: Size, part: int, row: Size) -> ir.Value:
        at = self._at(group, self._line(kind, part), row)
        return self.writer.load(self.base, at, self.writer.floats)

    def _line(self, kind: int, part: int) -> int:
        return STEPS + kind * parts_of(self.format) + part

    def _at(self, group: Size, line: int, row: Size) -> Size:
        return group * self.group_bytes(self.format) + line * LINE + row * WORD


def write_gather(source: BlockGather, out: ir.Value, w: KernelWriter) -> None:
    """Each row is one lane of its panel's vectors."""
    format, (rows, depth) = source.block_format, source.matrix_shape
    weights, indices = w.input(source.weights), w.input(source.indices)

    def decode(number: Size, group: Size) -> None:
        given = w.load(indices, number * INT64.itemsize, integer_type(64))
        inside = op("arith.minsi", op("arith.maxsi", given, 0), rows - 1)
        row = opaque(convert("arith.index_cast", inside, ir.IndexType.get()))
        start = row // PANEL * sizes.product(source.weights.shape[1:])
        panel, own = PackedPanel(w, format, weights, start), w.write(row % w.lanes)
        first, floats = row % PANEL - row % w.lanes, w.vector(w.float, STEP)

        def term(kind: int, step: int) -> ir.Value:
            terms = panel.term(kind, group, step * parts_of(format) // STEPS, first)
            return emit("vector.broadcast", lane(terms, own), to=floats)

        for step in range(STEPS):
            word = lane(panel.values(group, step, first), own)
            values = emit("llvm.bitcast", word, to=w.vector(integer_type(8), STEP))
            centred = op("arith.subf", convert("arith.uitofp", values, w.float), format.zero)
            minimum = term(MINIMUM, step) if format.has_minima else 0
            at = (number * depth + group * GROUP + step * STEP) * WORD
            w.store(multiply_add(term(SCALE, step), centred, minimum), out, at)

    w.parallel(source.indices.shape, lambda n: w.each(depth // GROUP, lambda x: decode(n, x)))
