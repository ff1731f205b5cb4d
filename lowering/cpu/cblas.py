"""Turns the matmuls of kernels into calls of a CBLAS library."""

from functools import reduce

from mlir import ir

from dlcomp.dialects.symbolic import SizeWriter, emit
from dlcomp.lowering.emit import branch, compare, constant, element_bytes, element_type, loop, op
from dlcomp.lowering.host import abi
from dlcomp.lowering.to_linalg.gemm import gemms
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.tensor.blas import LARGEST_BLAS_SIZE

_ROW_MAJOR, _PLAIN, _TRANSPOSED = 101, 111, 112
_ROUTINES = {"f32": "sgemm", "f64": "dgemm"}


@register_pass("call-cblas")
def call_cblas(root: ir.Operation, *, largest: int = LARGEST_BLAS_SIZE) -> None:
    """Calls cblas_sgemm or cblas_dgemm for each matrix of a linalg.batch_matmul into zeros.

    The ops stay, for the calls in which a size is 0 or above `largest`.
    """
    library = abi.Runtime(root, prefix="cblas_")
    for fill, matmul, flips in gemms(root):
        with matmul.location, ir.InsertionPoint(fill):
            _call_if_it_fits(library, fill, matmul, flips, largest)


def _call_if_it_fits(
    library: abi.Runtime,
    fill: ir.Operation,
    matmul: ir.Operation,
    flips: tuple[int, ...],
    largest: int,
) -> None:
    writer, (lhs, rhs, out) = SizeWriter(), matmul.operands
    element = element_type(out.type)

    def size(buffer: ir.Value, axis: int) -> ir.Value:
        return emit("memref.dim", buffer, writer.write(axis))

    batch, m, n, k = size(out, 0), size(out, 1), size(out, 2), size(lhs, 2 - flips[0])

    def matrix(buffer: ir.Value, number: ir.Value) -> tuple[ir.Value, ir.Value]:
        """Where it starts, and the length of its rows."""
        width = size(buffer, 2)
        factors = number, size(buffer, 1), width, writer.write(element_bytes(element))
        start = reduce(lambda a, b: op("arith.muli", a, b), factors)
        return abi.offset(abi.data_of(buffer), start), width

    def multiply(number: ir.Value, _: list[ir.Value]) -> list[ir.Value]:
        # Each integer fills a 64-bit slot, so libraries with either width of int read it alike.
        library.call(
            _ROUTINES[str(element)],
            _ROW_MAJOR,
            *(_TRANSPOSED if flip else _PLAIN for flip in flips),
            *(m, n, k),
            *(constant(1, element), *matrix(lhs, number), *matrix(rhs, number)),
            *(constant(0, element), *matrix(out, number)),
        )
        return []

    def plain_loops() -> list[ir.Value]:
        for operation in (fill, matmul):
            ir.InsertionPoint.current.block.append(operation)
        return []

    # Unsigned, so 0 - 1 is too large as well. Libraries refuse rows of no length.
    fits = [compare("ult", op("arith.subi", x, 1), largest) for x in (m, n, k)]
    limits = [writer.write(0), batch, writer.write(1)]
    all_fit = reduce(lambda a, b: op("arith.andi", a, b), fits)
    branch(writer, all_fit, [], lambda: loop(writer, limits, [], multiply), plain_loops)
