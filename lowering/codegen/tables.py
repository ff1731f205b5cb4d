"""Looks up each lane in a table of 256 bytes, which vectors hold."""

from mlir import ir
from mlir.dialects import llvm, vector

from dlcomp.dialects.dlgraph.elementwise import Lookup
from dlcomp.dialects.symbolic import Size, Symbol, sizes
from dlcomp.lowering.codegen.dots import as_elements
from dlcomp.lowering.codegen.lanes import Lane, VectorWriter, varies
from dlcomp.lowering.codegen.shuffles import joined
from dlcomp.lowering.emit import compare, convert, integer_type, op, select
from dlcomp.lowering.schedule.kernel import Access
from dlcomp.target.microkernels import LANE_BYTES

_PERMUTATIONS = {32: "llvm.x86.avx2.permd", 64: "llvm.x86.avx512.permvar.si.512"}
"""By a vector's bytes. Each ignores the high bits of an index."""


def looked_up(writer: VectorWriter, access: Access, address: Size) -> ir.Value | None:
    """None unless each lane has a place of its own in such a table, and the CPU can permute."""
    if (target := writer.target) is None or target.vector_bytes not in _PERMUTATIONS:
        return None
    place = sizes.as_atom(address)
    if not isinstance(place, Symbol) or isinstance(place, Lane) or not varies(address):
        return None
    if access.size != 1 or access.buffer.type.shape != [Lookup.ENTRIES]:
        return None
    places, to = writer.write(address), ir.VectorType.get([Lookup.ENTRIES], integer_type(8))
    table = vector.load(to, writer.row_of(access), [writer.write(0)])
    (width,) = ir.VectorType(places.type).shape
    lanes = target.vector_bytes // LANE_BYTES
    places, parts = convert("arith.index_cast", places, integer_type(32)), []
    for start in range(0, width, lanes):
        some = vector.shuffle(places, places, [(start + n) % width for n in range(lanes)])
        parts.append(_by_permutations(table, some, _PERMUTATIONS[target.vector_bytes]))
    whole = joined(parts)
    return convert("arith.trunci", vector.shuffle(whole, whole, range(width)), integer_type(8))


def _by_permutations(table: ir.Value, places: ir.Value, intrinsic: str) -> ir.Value:
    """The middle bits of a place choose a word of a vector, the high ones the vector."""
    (lanes,), words = ir.VectorType(places.type).shape, as_elements(table, integer_type(32))
    word = op("arith.shrui", places, 2)
    choices = [
        llvm.call_intrinsic(places.type, intrinsic, [piece, word], [], [])
        for start in range(0, ir.VectorType(words.type).shape[0], lanes)
        for piece in [vector.shuffle(words, words, range(start, start + lanes))]
    ]
    for bit in range((lanes * LANE_BYTES).bit_length() - 1, 8):
        is_set = compare("slt", op("arith.shli", places, 31 - bit), 0)
        choices = [select(is_set, odd, even) for even, odd in zip(choices[::2], choices[1::2])]
    return op("arith.shrui", choices[0], op("arith.shli", op("arith.andi", places, 3), 3))
