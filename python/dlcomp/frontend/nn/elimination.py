"""The determinant and the inverse, by Gauss-Jordan elimination with partial pivoting."""

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build, control
from dlcomp.frontend.nn import arrays
from dlcomp.frontend.nn.precision import in_working_type


def _square(x: Tensor) -> Tensor:
    *batch, size, _ = x.shape
    return arrays.expect_shape(x, "a square matrix", *batch, size, size)


@in_working_type
def determinant(x: Tensor) -> Tensor:
    _, _, product = _eliminate(_square(x))
    return build.reshape(product, x.shape[:-2])


def inverse(x: Tensor) -> tuple[Tensor, Tensor]:
    """Also gives the pivots, of which one is 0 if the matrix is singular."""
    x = _square(x)
    identity = build.equal(build.iota(x.shape, x.rank - 2), build.iota(x.shape, x.rank - 1))
    reduced, pivots, _ = _eliminate(build.concat([x, build.cast(identity, x.dtype)], -1))
    return build.narrow(reduced, -1, x.shape[-1], x.shape[-1]), pivots


def _eliminate(x: Tensor) -> list[Tensor]:
    """`x` with the identity as its first columns, the pivots, and their signed product."""
    *batch, size, _ = x.shape
    row = arrays.arange(size)

    def step(k: Tensor, matrix: Tensor, pivots: Tensor, product: Tensor) -> list[Tensor]:
        heights = build.select(build.less(row, k), -1, build.absolute(arrays.take(matrix, k, -1)))
        is_lower = build.less(heights, build.reduce(heights, "max", [-1], keepdims=True))
        best = build.reduce(build.select(is_lower, k, row), "max", [-1], keepdims=True)
        is_own = build.equal(row, k)
        swap = build.select(is_own, best, build.select(build.equal(row, best), k, row))
        matrix = arrays.take_each(matrix, swap, len(batch))

        column, own = arrays.take(matrix, k, -1), build.unsqueeze(arrays.take(matrix, k, -2), [-2])
        pivot = build.unsqueeze(arrays.take(column, k, -1), [-1])
        factors = build.select(build.equal(pivot, 0), 0, column / pivot)
        cleared = matrix - build.unsqueeze(factors, [-1]) * own
        scaled = own / build.unsqueeze(build.select(build.equal(pivot, 0), 1, pivot), [-1])
        return [
            build.select(build.unsqueeze(is_own, [-1]), scaled, cleared),
            build.select(is_own, pivot, pivots),
            product * build.select(build.equal(best, k), pivot, -pivot),
        ]

    ones = (build.full([*batch, count], 1, x.dtype) for count in (size, 1))
    return control.iterate(size, step, [x, *ones])
