"""The kernel of `dlgraph.cumulative`. Along any axis but the last, each lane has a total."""

from mlir import ir

from dlcomp.dialects.dlgraph.reductions import COMBINERS, neutral
from dlcomp.dialects.dlgraph.sequential import Cumulative
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.lowering.emit import Values, constant
from dlcomp.lowering.to_linalg import scalars
from dlcomp.lowering.ukernels.writer import KernelWriter

_VECTORS = 2
"""Of a strip of columns, so that one total's latency hides another's."""


def write_cumulative(source: Cumulative, out: ir.Value, w: KernelWriter) -> None:
    x, wide, data = source.input, source.total_type, w.input(source.input)
    length, inner = x.shape[source.axis], sizes.product(x.shape[source.axis + 1 :])
    outer, combine = sizes.product(x.shape[: source.axis]), scalars.RULES[COMBINERS[source.kind]]
    width = _VECTORS * w.lanes

    def scan(number: Size, count: Size, first: Size, lanes: int | None) -> None:
        """Of `count` strips in each outer index, which begin at the column `first`."""
        start = number // count * length * inner + first + number % count * (lanes or 1)

        def step(at: Size, total: Values) -> Values:
            offset = (start + at * inner) * x.dtype.itemsize
            term = scalars.cast(w.load_elements(data, offset, x.dtype, lanes), x.dtype, wide)
            after = combine(wide, *total, term)
            w.store(scalars.to_memory(scalars.cast(after, wide, x.dtype), x.dtype), out, offset)
            return [after]

        kind = (
            w.vector(scalars.register_type(wide), lanes) if lanes else scalars.register_type(wide)
        )
        w.repeat(0, length, [constant(neutral(source.kind, x.dtype), kind)], step)

    strips, rest = inner // width, inner % width
    w.in_chunks(outer * strips, length * width, lambda n: scan(n, strips, 0, width))
    w.in_chunks(outer * rest, length, lambda n: scan(n, rest, strips * width, None))
