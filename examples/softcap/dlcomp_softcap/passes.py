from mlir import ir

from dlcomp.extend import Patterns, Tensor, dlgraph, either_way, producer, register_pass, splat
from dlcomp_softcap.ops import Softcap

patterns = Patterns("dlgraph")


@patterns.pattern
def spelt_out_softcap(op: dlgraph.elementwise.Mul) -> Tensor | None:
    """tanh(x / c) * c = softcap(x, c), if c is positive"""
    for curve, factor in either_way(op):
        cap, tanh = splat(factor), producer(curve, dlgraph.elementwise.Tanh)
        quotient = tanh and producer(tanh.input, dlgraph.elementwise.Div)
        if quotient and cap is not None and cap > 0 and splat(quotient.rhs) == cap:
            return Softcap(quotient.lhs, cap).build()
    return None


# `simplify` would turn some of the divisions into multiplications.
@register_pass("recognise-softcap", before="simplify")
def recognise_softcap(root: ir.Operation) -> None:
    """Replaces the three ops of a soft cap by one."""
    patterns.apply(root)
