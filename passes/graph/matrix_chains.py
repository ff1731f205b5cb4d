"""Matrix-chain ordering: regroups contractions, so that they take fewer multiplications.

    (a @ b) @ c    =>    a @ (b @ c)

This is exact for integers. For floats the new intermediate may overflow, vanish or lose what the
written one cancels exactly, so they are regrouped only on request.
"""

import string

from mlir import ir

from dlcomp.dialects.core import Tensor, dtypes, producer
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.reductions import Contract
from dlcomp.dialects.symbolic import Size, sizes
from dlcomp.passes.infra.matching import sole_producer
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

Operand = tuple[Tensor, str]
"""A tensor, with a label for each axis."""

_LOOKBACK = 16
"""How many contractions are searched for an operand that is no constant."""

chains = Patterns("dlgraph", needs=Liberty.REGROUPING)


@register_pass("reorder-contractions")
def reorder_contractions(root: ir.Operation, *, floats: bool = True) -> None:
    """Computes (a·b)·c as a·(b·c) where that saves a quarter of the work."""
    chains.apply(root, requested=Liberty.REGROUPING if floats else Liberty.NONE)


@chains.pattern
def regroup(outer: Contract) -> Tensor | None:
    if dtypes.working_type(outer.lhs.dtype) != outer.lhs.dtype:
        return None
    left, right, result = outer.labels()
    sides = (outer.lhs, left), (outer.rhs, right)
    for (operand, labels), third in (sides, sides[::-1]):
        inner = sole_producer(operand, Contract)
        if inner is None or _will_fold(operand):
            continue
        if not (pair := _relabelled(inner, labels, taken=left + right)):
            continue
        cost = sizes.product(inner.extents().values()) + sizes.product(outer.extents().values())
        for first, second in (pair, pair[::-1]):
            if cheaper := _grouped(first, second, third, result, budget=cost):
                return cheaper
    return None


def _will_fold(tensor: Tensor) -> bool:
    """Such a contraction counts as free when it is made, so taking it apart would go round."""
    found = [tensor]
    for each in found:
        if (contraction := producer(each, Contract)) and len(found) < 2 * _LOOKBACK:
            found += dict.fromkeys(contraction.inputs)
        elif not producer(each, Literal):
            return False
    return True


def _relabelled(inner: Contract, labels: str, taken: str) -> tuple[Operand, Operand] | None:
    """The operands of `inner`, in the letters of an equation that calls its result `labels`."""
    left, right, result = inner.labels()
    unused = [letter for letter in string.ascii_letters if letter not in taken]
    if len(unused) < len(inner.summed()):
        return None
    renaming = str.maketrans(dict(zip([*result, *inner.summed()], [*labels, *unused])))
    return (inner.lhs, left.translate(renaming)), (inner.rhs, right.translate(renaming))


def _grouped(a: Operand, b: Operand, c: Operand, result: str, budget: Size) -> Tensor | None:
    """a·(b·c), if that is certain to be well within `budget` multiplications."""
    extents = {label: size for x, labels in (c, b, a) for label, size in zip(labels, x.shape)}

    def count(labels: str) -> Size:
        return sizes.product(extents[label] for label in dict.fromkeys(labels))

    kept = "".join(label for label in dict.fromkeys(b[1] + c[1]) if label in a[1] + result)
    stored = count(b[1]) + count(c[1])
    folds = all(_will_fold(x) for x, _ in (b, c)) and sizes.at_most(count(kept), stored)
    cost = count(a[1] + kept) + (0 if folds else count(b[1] + c[1]))
    if 0 in extents.values() or not sizes.at_most(4 * cost, 3 * budget):
        return None
    contraction = Contract(b[0], c[0], f"{b[1]},{c[1]}->{kept}").build()
    if result[-1:] in a[1] and result[-1:] not in kept:  # Columns come from the right operand.
        return Contract(contraction, a[0], f"{kept},{a[1]}->{result}").build()
    return Contract(a[0], contraction, f"{a[1]},{kept}->{result}").build()
