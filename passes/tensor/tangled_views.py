"""Stores a tensor where reading through a view of it would cost more than the copy."""

from mlir import ir

from dlcomp.dialects.core import Op, Tensor, producer, view
from dlcomp.dialects.dlgraph.host import Barrier
from dlcomp.dialects.dlgraph.movement import Pad, Reshape, Transpose, View
from dlcomp.dialects.dlgraph.sequential import Scatter
from dlcomp.dialects.dltensor.ops import into_new
from dlcomp.dialects.symbolic import Apply, Size, Symbol, sizes
from dlcomp.passes.infra.matching import elementwise_cone, only_user, underlying
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.tensor.fusion import picks_scattered_elements

_LOOKBACK = 8

untangling = Patterns("dltensor")


@register_pass("store-tangled-views")
def store_tangled_views(root: ir.Operation) -> None:
    """Puts barriers before views that would divide for each element, or transpose a gather."""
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


@untangling.pattern
def store_before_flattening(op: Reshape) -> Tensor | None:
    """An operand of a scatter is stored anyway, and in its own shape that takes no division."""
    user, source = only_user(op.result.value), producer(op.input, Op)
    if user is None or not isinstance(view(user), Scatter) or source is None or source.out is None:
        return None
    index = [Symbol("at", limit=size) for size in op.shape]
    at = op.source_index(tuple(symbol.expr for symbol in index))
    if not any(_divides(each, {*index}) for each in at):
        return None
    return into_new(Reshape(Barrier(op.input).build(), op.shape))


@untangling.pattern
def store_before_skewing(op: Reshape) -> Tensor | None:
    """Padded rows that are cut anew, as in the shift of attention's relative positions."""
    pad = producer(op.input, Pad)
    if pad is None or op.shape[-1:] == op.input.shape[-1:] or pad.low[-1] == pad.high[-1] == 0:
        return None
    if op.shape[:-2] == op.input.shape[:-1]:
        return None  # Each row is only split.
    return into_new(Reshape(Barrier(op.input).build(), op.shape))


@untangling.pattern
def store_around_transposing(op: Transpose) -> Tensor | None:
    """Read across its rows, a gather of single elements would miss the cache for each of them."""
    last = op.input.rank - 1
    if last < 1 or op.perm[-1] == last or any(sizes.at_most(n, 1) for n in op.input.shape[-2:]):
        return None
    if not any(map(picks_scattered_elements, elementwise_cone(op.input, _LOOKBACK))):
        return None
    return Barrier(into_new(Transpose(Barrier(op.input).build(), op.perm))).build()


def _divides(address: Size, counters: set[Symbol]) -> bool:
    """Whether it divides any of them by a dynamic size."""
    for atom in sizes.atoms(address):
        if isinstance(atom, Apply) and atom.symbols & counters:
            if atom.function == "floordiv" and not isinstance(atom.arguments[1], int):
                return True
            if any(_divides(argument, counters) for argument in atom.arguments):
                return True
    return False
