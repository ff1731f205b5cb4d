"""The kernel of `dlgraph.block_matmul`.

Rows are quantized first, into scratch. One row then streams the packed weights, which it unpacks
in registers. More rows unpack each panel once, and pass over it in register tiles. Both add up the
same terms in the same order.
"""

from collections.abc import Sequence
from functools import partial

from mlir import ir

from dlcomp.dialects.dlgraph.block_formats import GROUP, STEP, STEPS
from dlcomp.dialects.dlgraph.blocks import LEAST_PEAK, BlockMatmul
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.emit import Values, constant, convert, integer_type, multiply_add, op
from dlcomp.lowering.ukernels.block_dot import BlockDot, Sum
from dlcomp.lowering.ukernels.panel_matmul import PREFETCH_BYTES, PanelLoops, Tile
from dlcomp.lowering.ukernels.panels import MINIMUM, SCALE, PackedPanel, UnpackedPanel, parts_of
from dlcomp.lowering.ukernels.writer import WORD, KernelWriter, across, lane

_ROUNDER = 1.5 * 2**23
_ROUNDER_BITS = 0x4B400000
"""Adding that float leaves the nearest integer, on top of these bits."""


class BlockMatmulWriter:
    """In scratch, a group of a row has its int8 values and their scale. Then each of its parts has
    what the weights' zero takes from a sum, and what their minimum is multiplied by.
    """

    def __init__(self, source: BlockMatmul, out: ir.Value, w: KernelWriter) -> None:
        self.w, self.format, self.loops = w, source.block_format, PanelLoops(source, out, w)
        self.dot, self.parts = BlockDot(w.target, self.format.bits), parts_of(self.format)
        self.rows, (_, self.depth) = source.input.shape[0], source.matrix_shape
        self.groups = self.depth // GROUP
        self.group_bytes = GROUP + 4 * WORD * self.parts
        self.row_bytes = self.groups * self.group_bytes
        self.panel_bytes = self.depth // self.format.block * self.format.record_bytes
        self.input, self.weights = w.input(source.input), w.input(source.weights)
        self.unpacked_bytes = w.write(self.groups * UnpackedPanel.group_bytes(self.format))
        self.quantized = w.scratch(w.write(sizes.ceildiv(self.rows * self.row_bytes, 64) * 64))

    def write(self) -> None:
        self.w.either(sizes.equal(self.rows, 1), self._one_row, self._many_rows)

    def _one_row(self) -> None:
        self._quantize_row(0)
        self.loops.one_row(lambda number: partial(self._tile, self._panel(number)))

    def _many_rows(self) -> None:
        w = self.w

        def tile_of(number: Size) -> Tile:
            def unpack(group: Size) -> None:
                packed.prefetch(group, PREFETCH_BYTES)
                unpacked.fill(packed, group)

            packed = self._panel(number)
            unpacked = UnpackedPanel(w, self.format, w.scratch(self.unpacked_bytes))
            w.each(self.groups, unpack)
            return partial(self._tile, unpacked)

        w.parallel([self.rows], self._quantize_row)
        # Each row has two vectors of integer sums, and two of float sums.
        self.loops.many_rows(tile_of, 6 if w.target.registers >= 32 else 4, self.row_bytes)

    def _panel(self, number: Size) -> PackedPanel:
        return PackedPanel(self.w, self.format, self.weights, number * self.panel_bytes)

    def _quantize_row(self, row: Size) -> None:
        self.w.each(self.groups, partial(self._quantize_group, row))

    def _quantize_group(self, row: Size, group: Size) -> None:
        w, starts = self.w, range(0, GROUP, self.w.lanes)
        source, at = (row * self.depth + group * GROUP) * WORD, self._group_at(row, group)
        values = [w.load(self.input, source + start * WORD, w.floats) for start in starts]
        # Magnitudes compare as their bits do, and those of a NaN win.
        bits = [op("arith.andi", convert("arith.bitcast", x, w.int), 2**31 - 1) for x in values]
        least = convert("arith.bitcast", constant(LEAST_PEAK, w.float), w.int)
        peak = op("arith.maxsi", lane(across(bits, partial(op, "arith.maxsi"))), least)
        peak = convert("arith.bitcast", peak, w.float)
        scale, inverse = op("arith.divf", peak, 127), w.spread(op("arith.divf", 127, peak))
        shifted = (op("arith.addf", op("arith.mulf", x, inverse), _ROUNDER) for x in values)
        rounded = [
            op("arith.subi", convert("arith.bitcast", x, w.int), _ROUNDER_BITS) for x in shifted
        ]
        for start, x in zip(starts, rounded):
            w.store(convert("arith.trunci", x, integer_type(8)), self.quantized, at + start)
        w.store(scale, self.quantized, at + GROUP)
        count, zero = len(rounded) // self.parts, self.format.zero - self.dot.shift
        for part in range(self.parts):
            total = lane(across(rounded[part * count :][:count], partial(op, "arith.addi")))
            w.store(op("arith.muli", total, -zero), self.quantized, at + _sums_at(part))
            if self.format.has_minima:
                scaled = op("arith.mulf", convert("arith.sitofp", total, w.float), scale)
                w.store(scaled, self.quantized, at + _sums_at(part) + WORD)

    def _group_at(self, row: Size, group: Size) -> Size:
        return row * self.row_bytes + group * self.group_bytes

    def _tile(
        self, panel: PackedPanel | UnpackedPanel, rows: Sequence[Size], columns: Sequence[Size]
    ) -> Values:
        def add_group(group: Size, totals: list[ir.Value]) -> Values:
            if isinstance(panel, PackedPanel):
                panel.prefetch(group, PREFETCH_BYTES)
            for part in range(self.parts):
                totals = self._add_part(totals, panel, starts, columns, group, part)
            return totals

        starts = [self.w.address(self.quantized, self._group_at(row, 0)) for row in rows]
        zeros = [constant(0, self.w.floats)] * (len(rows) * len(columns))
        return self.w.repeat(0, self.groups, zeros, add_group)

    def _add_part(
        self,
        totals: Values,
        panel: PackedPanel | UnpackedPanel,
        rows: Values,
        columns: Sequence[Size],
        group: Size,
        part: int,
    ) -> list[ir.Value]:
        w, steps = self.w, STEPS // self.parts

        def of_row(row: ir.Value, at: int, to: ir.Type) -> ir.Value:
            return w.spread(w.load(row, self._group_at(0, group) + at, to))

        sums = [[Sum(of_row(row, _sums_at(part), w.int)) for _ in columns] for row in rows]
        for step in range(part * steps, (part + 1) * steps):
            weights = [self.dot.operand(panel.values(group, step, x)) for x in columns]
            for row, own in zip(rows, sums):
                data = of_row(row, step * STEP, w.int)
                for each, operand in zip(own, weights):
                    self.dot.add(each, operand, data)
        scales = [panel.term(SCALE, group, part, x) for x in columns]
        before, after = iter(totals), []
        for row, own in zip(rows, sums):
            for each, scale, column in zip(own, scales, columns):
                both = op("arith.mulf", scale, of_row(row, GROUP, w.float))
                exact = convert("arith.sitofp", each.total(), w.float)
                total = multiply_add(exact, both, next(before))
                if self.format.has_minima:
                    minimum = panel.term(MINIMUM, group, part, column)
                    total = multiply_add(
                        minimum, of_row(row, _sums_at(part) + WORD, w.float), total
                    )
                after.append(total)
        return after


def _sums_at(part: int) -> int:
    return GROUP + WORD + 2 * WORD * part
