"""Stores a tensor where reading through a view of it would cost more than the copy."""

from mlir import ir

from dlcomp.dialects.core import Op, Tensor, producer, view, walk
from dlcomp.dialects.dlgraph.host import Barrier
from dlcomp.dialects.dlgraph.movement import Gather, Pad, Reshape, Transpose, View
from dlcomp.dialects.dlgraph.sequential import Scatter
from dlcomp.dialects.dltensor.ops import into_new
from dlcomp.dialects.symbolic import Apply, Size, Symbol, sizes
from dlcomp.passes.infra.matching import elementwise_cone, only_user, stride_along, underlying
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.tensor.fusion import picks_scattered_elements
from dlcomp.target.tiles import FEWEST_LANES, TYPICAL_ROWS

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
    # The lanes are likely to run along one of these.
    inner = {x for x in index if isinstance(x.limit, int) and x.limit > 1} | {*index[-1:]}
    if not _divides(sizes.dot(at, sizes.row_major_strides(source.shape)), inner):
        return None
    return _stored_before(op)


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
    return _stored_before(op)


@untangling.pattern
def store_before_skewing(op: Reshape) -> Tensor | None:
    """Padded rows that are cut anew, as in the shift of attention's relative positions."""
    pad = producer(op.input, Pad)
    if pad is None or op.shape[-1:] == op.input.shape[-1:] or pad.low[-1] == pad.high[-1] == 0:
        return None
    if op.shape[:-2] == op.input.shape[:-1]:
        return None  # Each row is only split.
    return _stored_before(op)


@untangling.pattern
def store_around_transposing(op: Transpose) -> Tensor | None:
    """Read across its rows, a gather of single elements would miss the cache for each of them."""
    last = op.input.rank - 1
    if last < 1 or op.perm[-1] == last or any(sizes.at_most(n, 1) for n in op.input.shape[-2:]):
        return None
    if not any(map(picks_scattered_elements, elementwise_cone(op.input, _LOOKBACK))):
        return None
    return Barrier(into_new(Transpose(Barrier(op.input).build(), op.perm))).build()


@untangling.pattern
def store_before_sampling(op: Reshape) -> Tensor | None:
    """Each pixel is picked many times: by a division, or from planes a channel at a time."""
    if len(op.shape) != 2 or sizes.at_most(op.shape[1], FEWEST_LANES - 1):
        return None
    users = map(view, walk.users(op.result.value))
    taps = [x for x in users if isinstance(x, Gather) and x.axis == 0]
    if not taps or (stride_along(op.result, 1) == 1 and stride_along(op.result, 0) is not None):
        return None
    spare = sizes.total(sizes.product(x.indices.shape) for x in taps) - op.shape[0]
    if sizes.at_most(sizes.substitute(spare, dict.fromkeys(sizes.symbols(spare), TYPICAL_ROWS)), 0):
        return None
    return _stored_before(op)


def _stored_before(op: Reshape) -> Tensor:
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
