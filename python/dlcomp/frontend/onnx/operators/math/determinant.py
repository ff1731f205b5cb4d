"""Det, by Gaussian elimination with partial pivoting."""

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build, control
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.precision import in_working_type
from dlcomp.frontend.onnx.registry import importer


@importer("Det", since=11)
@in_working_type
def det(x: Tensor) -> Tensor:
    *batch, size, _ = x.shape
    x = arrays.expect_shape(x, "a square matrix", *batch, size, size)
    row = arrays.arange(size)

    def eliminate(k: Tensor, matrix: Tensor, product: Tensor) -> list[Tensor]:
        heights = build.select(build.less(row, k), -1, build.absolute(arrays.take(matrix, k, -1)))
        is_lower = build.less(heights, build.reduce(heights, "max", [-1], keepdims=True))
        best = build.reduce(build.select(is_lower, k, row), "max", [-1], keepdims=True)
        swap = build.select(build.equal(row, k), best, build.select(build.equal(row, best), k, row))
        matrix = arrays.take_each(matrix, swap, len(batch))

        column = arrays.take(matrix, k, -1)
        pivot = build.unsqueeze(arrays.take(column, k, -1), [-1])
        factors = build.select(build.equal(pivot, 0), 0, column / pivot)
        multiples = build.unsqueeze(factors, [-1]) * build.unsqueeze(
            arrays.take(matrix, k, -2), [-2]
        )
        return [matrix - multiples, product * build.select(build.equal(best, k), pivot, -pivot)]

    _, product = control.iterate(size, eliminate, [x, build.full([*batch, 1], 1, x.dtype)])
    return build.reshape(product, batch)
