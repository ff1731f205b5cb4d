"""Lets a kernel write its result into a larger tensor, where a copy or a bad stride would cost."""

from mlir import ir

from dlcomp.dialects import sizes, walk
from dlcomp.dialects.declare import Op, Trait, producer, view
from dlcomp.dialects.dlgraph.movement import Pad, Slice
from dlcomp.dialects.dlgraph.reductions import Contract, Window
from dlcomp.dialects.dltensor import Border, Empty, Insert, Pack, Stash, into_new
from dlcomp.dialects.tensor import Tensor
from dlcomp.passes import tiles
from dlcomp.passes.editing import interpose
from dlcomp.passes.fusion import is_kernel_op
from dlcomp.passes.matching import only_user, unviewed, unwidened
from dlcomp.passes.registry import register_pass
from dlcomp.passes.rewrite import Patterns
from dlcomp.passes.target import Target

_LOOKBACK = 48
_FEWEST_COLUMNS = 128
"""A narrower product reads each row too few times for conflicts to matter."""

in_place = Patterns("dltensor")


@register_pass("pad-in-place")
def pad_in_place(root: ir.Operation) -> None:
    """Has products write into padded tensors, and pads rows that would share a cache set."""
    in_place.apply(root)
    for operation in walk.nested(root, str(Contract.destination_name())):
        product = view(operation)
        assert isinstance(product, Contract)
        if rows := _conflicting_rows(product):
            interpose(rows.result, _with_wider_rows)


def _is_epilogue(tensor: Tensor) -> bool:
    """Whether `tensor` is likely to be computed in the registers of a reduction."""
    found = [tensor]
    for each in found:
        op = producer(each, Op)
        if op is None or len(set(walk.users(each.value))) > (1 if each == tensor else 2):
            continue
        if op.has(Trait.REDUCES):
            return True
        if (op.has(Trait.ELEMENTWISE) or isinstance(op, Pack)) and len(found) < _LOOKBACK:
            found += op.inputs
    return False


@in_place.pattern
def write_inside_border(op: Pad) -> Tensor | None:
    user = only_user(op.result.value)
    if user is not None and user.name == Window.destination_name():
        return None  # Pooling tests for the border as it goes.
    only_grows = all(sizes.at_most(0, n) for n in op.low + op.high) and not any(op.interior)
    if not only_grows or op.low[-1:] + op.high[-1:] != (0, 0) or not _is_epilogue(op.input):
        return None
    border = into_new(Border(op.value, op.result.shape, op.low, op.high))
    return Insert(op.input, border, op.low).build()


def _conflicting_rows(product: Contract) -> Op | None:
    """The op that stores the streamed operand, if its rows all fall into one set of the cache."""
    left, right, result = product.labels()
    extents = product.extents()
    columns = sizes.product(extents[x] for x in result if x not in left)
    rows = sizes.product(extents[x] for x in result if x not in right)
    if sizes.at_most(columns, _FEWEST_COLUMNS - 1) or sizes.at_most(rows, tiles.STRIDED_ROWS // 2):
        return None
    tensor = unviewed(unwidened(product.lhs))
    source, length = producer(tensor, Op), tensor.shape[-1] if tensor.rank else 0
    if not isinstance(length, int) or not tiles.share_a_set(length * tensor.dtype.itemsize):
        return None
    if source is None or source.out is None or isinstance(source, Stash):
        return None
    users = [view(user) for user in walk.users(tensor.value)]
    is_read_by_kernels = all(x and is_kernel_op(x) and not x.has(Trait.SEQUENTIAL) for x in users)
    return source if is_read_by_kernels and not source.has(Trait.SEQUENTIAL) else None


def _with_wider_rows(narrow: Tensor) -> Tensor:
    *leading, length = narrow.shape
    zeros, ones = (0,) * narrow.rank, (1,) * narrow.rank
    wide = Empty((*leading, length + Target.line_bytes // narrow.dtype.itemsize), narrow.dtype)
    stored = Insert(narrow, wide.build(), zeros).build()
    return into_new(Slice(stored, zeros, ones, narrow.shape))
