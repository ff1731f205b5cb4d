"""Reads four adjacent elements for each lane, and shuffles them into four vectors.

That takes a fraction of the time of four gathers.
"""

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import vector

from dlcomp.dialects.symbolic import emit
from dlcomp.lowering.codegen.shuffles import joined
from dlcomp.lowering.emit import element_type
from dlcomp.lowering.schedule.kernel import Access, data_dependent
from dlcomp.lowering.schedule.nest import Loop, Nest

QUAD = 4
_QUAD_BYTES = 16
"""Within so many, every target shuffles fast."""


def can_transpose(nest: Nest, access: Access, loop: Loop) -> bool:
    """Whether four iterations of `loop` read one quad."""
    return (
        access.size * QUAD == _QUAD_BYTES
        and nest.stride(access, loop) == 1
        and not any(data_dependent(access.address, x.body) for x in nest.kernel.stages)
    )


def transposed_load(flat: ir.Value, starts: Sequence[ir.Value]) -> list[ir.Value]:
    """`starts` has an address for each lane, and their count is a power of two from 4 up."""
    to = ir.VectorType.get([QUAD], element_type(flat.type))
    return transposed([emit("vector.load", flat, start, to=to) for start in starts])


def transposed(quads: list[ir.Value]) -> list[ir.Value]:
    a, b, c, d = (joined(quads[row::QUAD]) for row in range(QUAD))
    halves = [(_mixed(a, b, order), _mixed(c, d, order)) for order in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [_mixed(*pair, order) for pair in halves for order in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _mixed(left: ir.Value, right: ir.Value, order: Sequence[int]) -> ir.Value:
    """Within each quad: in `order`, 0 to 3 are its elements in `left`, and 4 to 7 in `right`."""
    width = ir.VectorType(left.type).shape[0]
    mask = [start + n % QUAD + n // QUAD * width for start in range(0, width, QUAD) for n in order]
    mixed: ir.Value = vector.shuffle(left, right, mask)
    return mixed
