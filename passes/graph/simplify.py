"""The passes that apply identities."""

import math

from mlir import ir

from dlcomp.dialects.core import Tensor
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.elementwise import Pow
from dlcomp.passes.graph.algebra import algebra
from dlcomp.passes.graph.views import views
from dlcomp.passes.infra.matching import splat
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

roots = Patterns("dlgraph", needs=Liberty.ROUNDING)


@register_pass("simplify")
def simplify(root: ir.Operation) -> None:
    """Applies algebraic identities, and removes ops that do nothing."""
    (views + algebra).apply(root)


@register_pass("expand-roots")
def expand_roots(root: ir.Operation) -> None:
    """Turns powers of ±0.5 into square roots. Their guards would hide a norm, so it runs late."""
    roots.apply(root)


@roots.pattern
def half_power(op: Pow) -> Tensor | None:
    """x ** 0.5 = sqrt(x), except that it is positive for -0.0 and for -infinity"""
    if (power := splat(op.rhs)) not in (0.5, -0.5):
        return None
    is_lowest = build.equal(op.lhs, -math.inf)
    root = build.select(is_lowest, math.inf, build.absolute(build.sqrt(op.lhs)))
    return root if power == 0.5 else 1 / root
