"""The kernel of `dlgraph.scatter`. Threads divide the columns, so each row's updates keep order."""

from mlir import ir

from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.dlgraph.reductions import COMBINERS
from dlcomp.dialects.dlgraph.sequential import Scatter
from dlcomp.dialects.symbolic import Size, opaque, sizes
from dlcomp.lowering.emit import Values, branch, compare, convert
from dlcomp.lowering.to_linalg import scalars
from dlcomp.lowering.ukernels.writer import KernelWriter

_STRIP_BYTES = 2048
"""Of a row, for one thread. With fewer, the hardware would not fetch ahead."""


def write_scatter(source: Scatter, out: ir.Value, w: KernelWriter) -> None:
    dtype, (rows, *rest), (count,) = source.data.dtype, source.data.shape, source.indices.shape
    indices, updates, width = w.input(source.indices), w.input(source.updates), sizes.product(rest)
    strip = _STRIP_BYTES // dtype.itemsize

    def update_row(number: Size, first: Size) -> None:
        index = w.load_elements(indices, number * INT64.itemsize, INT64, None)
        row = convert("arith.index_cast", index, ir.IndexType.get())

        def update(at: Size, lanes: int | None) -> None:
            old, new = ((n * width + first + at) * dtype.itemsize for n in (opaque(row), number))
            value = w.load_elements(updates, new, dtype, lanes)
            if source.kind != "replace":
                combine = scalars.RULES[COMBINERS[source.kind]]
                value = combine(dtype, w.load_elements(out, old, dtype, lanes), value)
            w.store(scalars.to_memory(value, dtype), out, old)

        def update_all() -> Values:
            w.in_vectors(sizes.minimum(width - first, strip), w.lanes, update)
            return []

        branch(w, compare("ult", row, w.write(rows)), [], update_all)

    def update_strip(number: Size) -> None:
        w.each(count, lambda n: update_row(n, number * strip))

    w.in_chunks(sizes.ceildiv(width, strip), count * strip, update_strip)
