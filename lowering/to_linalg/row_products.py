"""Multiplies a vector by one row of a small constant matrix, in terms that other rows share.

A polynomial is evaluated at `p` and at `-p` as its even part plus and minus its odd part. So
Winograd's matrices have pairs of rows, or of columns, that differ only in their signs.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Array
from dlcomp.lowering.emit import multiply_add, op

Term = tuple[float, ir.Value]


def row_product(matrix: Array, number: int, vector: Sequence[ir.Value]) -> ir.Value:
    row: list[float] = matrix[number].tolist()
    if (twin := _twin(matrix, number)) is not None:
        signs = np.sign(matrix[number] * matrix[twin])
        parts = ([(x, y) for x, y, s in zip(row, vector, signs) if s == sign] for sign in (1, -1))
        return _sum(_factored(part) for part in parts if part)
    terms = []
    for column, (factor, value) in enumerate(zip(row, vector)):
        if not factor or (other := _twin(matrix.T, column)) is None:
            terms.append((factor, value))
        elif column < other:
            terms.append((factor, _sum([(1, value), (row[other] // factor, vector[other])])))
    return _sum(terms)


def _twin(matrix: Array, number: int) -> int | None:
    """The one other row that differs from this one only in its signs."""
    (alike,) = np.nonzero((abs(matrix) == abs(matrix[number])).all(axis=1))
    return int(alike.sum()) - number if len(alike) == 2 else None


def _factored(terms: list[Term]) -> Term:
    """The polynomials are monic but for a factor, so the quotients are exact."""
    last = terms[-1][0]
    return last, _sum((type(last)(factor / last), value) for factor, value in terms)


def _sum(terms: Iterable[Term]) -> ir.Value:
    (factor, total), *others = sorted((x for x in terms if x[0]), key=lambda term: term[0] != 1)
    kind = "i" if isinstance(total.type, ir.IntegerType) else "f"
    total = total if factor == 1 else op(f"arith.mul{kind}", total, factor)
    for factor, value in others:
        if abs(factor) == 1 or kind == "i":
            term = value if abs(factor) == 1 else op("arith.muli", value, abs(factor))
            total = op(f"arith.{'add' if factor > 0 else 'sub'}{kind}", total, term)
        else:
            total = multiply_add(factor, value, total)
    return total
