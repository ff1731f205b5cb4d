"""Stores a view if a reshape of it would have to divide by a dynamic size for each element."""

from mlir import ir

from dlcomp.dialects.core import Tensor, producer
from dlcomp.dialects.dlgraph.host import Barrier
from dlcomp.dialects.dlgraph.movement import Reshape, View
from dlcomp.dialects.dltensor.ops import into_new
from dlcomp.dialects.symbolic import Apply, Size, Symbol, sizes
from dlcomp.passes.infra.matching import underlying
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

untangling = Patterns("dltensor")


@register_pass("store-tangled-views")
def store_tangled_views(root: ir.Operation) -> None:
    """Puts a barrier before each reshape whose short axes need divisions by dynamic sizes."""
    untangling.apply(root)


@untangling.pattern
def store_before_reshape(op: Reshape) -> Tensor | None:
    if not op.parts().sizes or not producer(op.input, View):
        return None
    index = [Symbol("at", limit=size) for size in op.shape]
    source, at = underlying(op.result, tuple(symbol.expr for symbol in index))
    static = {symbol for symbol in index if isinstance(symbol.limit, int) and symbol.limit > 1}
    if not _divides(sizes.dot(at, sizes.row_major_strides(source.shape)), static):
        return None
    return into_new(Reshape(Barrier(op.input).build(), op.shape))


def _divides(address: Size, counters: set[Symbol]) -> bool:
    """Whether it divides any of them by a dynamic size."""
    for atom in sizes.atoms(address):
        if isinstance(atom, Apply) and atom.symbols & counters:
            if atom.function == "floordiv" and not isinstance(atom.arguments[1], int):
                return True
            if any(_divides(argument, counters) for argument in atom.arguments):
                return True
    return False
