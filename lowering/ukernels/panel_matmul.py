"""Matmuls with weights in panels, each of whose sums has one order for any number of rows.

One row streams the panels. More rows pass over each in register tiles, a band of them at a time.
"""

from collections.abc import Callable, Iterable, Sequence

from mlir import ir

from dlcomp.dialects.dlgraph.block_formats import PANEL
from dlcomp.dialects.dlgraph.blocks import BlockMatmul, PanelMatmul
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.emit import Values, op
from dlcomp.lowering.to_linalg.activations import gelu_tanh, silu
from dlcomp.lowering.ukernels.matrices import sum_of_outer_products
from dlcomp.lowering.ukernels.writer import WORD, KernelWriter
from dlcomp.target.tiles import STRIDED_ROWS, most_rows

PREFETCH_BYTES = 4096
_GATES = {"silu": silu, "gelu_tanh": gelu_tanh}
_HALF = PANEL // 2
_FEWEST_TILES = 8
"""Of a band. Fewer would not repay reading a panel again."""

Tile = Callable[[Sequence[Size], Sequence[Size]], Values]
"""Takes rows, and the first column of each vector. Gives their sums, row by row."""


class PanelLoops:
    """The loops around the tiles, and the epilogue."""

    def __init__(self, source: BlockMatmul | PanelMatmul, out: ir.Value, w: KernelWriter) -> None:
        self.w, self.out, self.gate = w, out, source.gate
        self.rows, self.panels = source.input.shape[0], source.weights.shape[0]

    def one_row(self, tile_of: Callable[[Size], Tile]) -> None:
        firsts = range(0, _HALF, self.w.lanes)
        self.w.parallel([self.panels], lambda n: self._finish(tile_of(n), n, [0], firsts))

    def many_rows(self, tile_of: Callable[[Size], Tile], height: int, row_bytes: int) -> None:
        w, tiles = self.w, sizes.ceildiv(self.rows, height)
        fitting = w.target.l2_bytes // 2 // (height * row_bytes)
        bands = sizes.ceildiv(tiles, max(fitting, _FEWEST_TILES))
        band_tiles = sizes.ceildiv(tiles, bands)

        def multiply(band: Size, panel: Size) -> None:
            def at(index: Size) -> None:
                # A tile that would pass the end does the last row again.
                rows = [sizes.minimum(index * height + n, self.rows - 1) for n in range(height)]
                w.each(_HALF // w.lanes, lambda n: self._finish(tile, panel, rows, [n * w.lanes]))

            tile = tile_of(panel)
            w.each(sizes.minimum((band + 1) * band_tiles, tiles), at, start=band * band_tiles)

        w.parallel([bands, self.panels], multiply)

    def _finish(
        self, tile: Tile, panel: Size, rows: Sequence[Size], firsts: Sequence[Size]
    ) -> None:
        """Each of `firsts` stands for a vector of columns in each half of the panel."""
        totals = iter(tile(rows, [first + half for first in firsts for half in (0, _HALF)]))
        for row in rows:
            for first in firsts:
                at = ((row * self.panels + panel) * (_HALF if self.gate else PANEL) + first) * WORD
                low, high = next(totals), next(totals)
                if self.gate:
                    self.w.store(op("arith.mulf", _GATES[self.gate](low), high), self.out, at)
                else:
                    self.w.store(low, self.out, at)
                    self.w.store(high, self.out, at + _HALF * WORD)


def write_panel_matmul(source: PanelMatmul, out: ir.Value, w: KernelWriter) -> None:
    data, weights = w.input(source.input), w.input(source.weights)
    depth, dtype = source.weights.mlir_type.shape[1], source.weights.dtype
    line = PANEL * dtype.itemsize

    def tile_of(panel: Size) -> Tile:
        def tile(rows: Sequence[Size], columns: Sequence[Size]) -> Values:
            def operands(k: Size) -> tuple[Iterable[ir.Value], Values]:
                at = (panel * depth + k) * line
                w.prefetch(weights, at + PREFETCH_BYTES, line)
                right = [w.load_floats(weights, at + x * dtype.itemsize, dtype) for x in columns]
                return (w.load(x, k * WORD, w.float) for x in starts), right

            starts = [w.address(data, row * depth * WORD) for row in rows]
            return sum_of_outer_products(w, depth, len(rows) * len(columns), operands)

        return tile

    loops, height = PanelLoops(source, out, w), min(most_rows(w.target, 2), STRIDED_ROWS)
    w.either(
        sizes.equal(loops.rows, 1),
        lambda: loops.one_row(tile_of),
        lambda: loops.many_rows(tile_of, height, depth * WORD),
    )
