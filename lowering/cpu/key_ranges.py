"""Generates a schedule's `SkipHiddenKeys` step."""

from collections.abc import Sequence

from mlir import ir

from dlcomp.dialects.symbolic import Symbol, sizes
from dlcomp.lowering.codegen.key_bounds import load_bound, visible_range
from dlcomp.lowering.codegen.lanes import VectorWriter
from dlcomp.lowering.emit import convert, loop, op
from dlcomp.lowering.schedule.kernel import visible_key_bounds
from dlcomp.lowering.schedule.nest import Nest


def find_key_range(writer: VectorWriter, nests: Sequence[Nest]) -> None:
    """Call for each block of fused rows. Gives each part the keys that any of those rows sees."""
    nest, keys = nests[0], nests[0].key_range
    assert keys is not None
    all_keys = writer.write(keys.whole)

    def bound(buffer: ir.Value) -> ir.Value:
        stored = load_bound(writer, buffer, keys.query)
        return convert("arith.index_cast", stored, ir.IndexType.get())

    def widen(row: ir.Value, so_far: list[ir.Value]) -> list[ir.Value]:
        writer.written[keys.row.expr] = row
        first, last = map(bound, visible_key_bounds(nest.kernel)[:2])
        start, end = visible_range(first, last, all_keys)
        return [op("arith.minsi", so_far[0], start), op("arith.maxsi", so_far[1], end)]

    limits = writer.write_all([0, keys.rows, 1])
    start, end = (
        Symbol("key", x).expr for x in loop(writer, limits, [all_keys, writer.write(0)], widen)
    )
    for own in (x.key_range for x in nests if x.key_range):
        stop = sizes.minimum(sizes.ceildiv(end, own.block) * own.block, keys.whole)
        writer.written[own.first_block.expr] = writer.write(start // own.block)
        writer.written[own.length.expr] = writer.write(stop - start // own.block * own.block)
