"""Widens rows whose length would put them all into a few sets of a cache."""

from collections.abc import Iterator

from mlir import ir

from dlcomp.dialects.core import Op, Tensor, Trait, producer, view, walk
from dlcomp.dialects.dlgraph.movement import Reshape, Slice
from dlcomp.dialects.dlgraph.reductions import Contract
from dlcomp.dialects.dltensor.ops import Empty, Insert, IntermediateBuffer, Pack, into_new
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.editing import interpose
from dlcomp.passes.infra.matching import stride_along, unviewed, unwidened
from dlcomp.passes.tensor.fusion import is_kernel_op
from dlcomp.target import tiles
from dlcomp.target.cpu import Target

_FEWEST_COLUMNS = 128
"""A narrower matmul reads each row too few times for conflicts to matter."""
_PAGE_BYTES = 4096
_ALIASED_IN_L2 = 4 * _PAGE_BYTES
"""Long rows are read in pieces. Those of an even count of pages share sets of the L2 cache too."""


def pad_conflicting_rows(root: ir.Operation) -> None:
    for operation in walk.nested(root, str(Contract.destination_name())):
        matmul = view(operation)
        assert isinstance(matmul, Contract)
        for tensor in dict.fromkeys(_conflicting_operands(matmul)):
            if _can_have_wider_rows(tensor):
                interpose(tensor, _with_wider_rows)


def _conflicting_operands(matmul: Contract) -> Iterator[Tensor]:
    """Those whose rows fall into too few sets of the L1 cache for a tile to keep them there."""
    right, axes = matmul.labels()[1], matmul.axes()
    rows, columns = matmul.count(axes.rows), matmul.count(axes.columns)
    if sizes.at_most(rows, tiles.STRIDED_ROWS // 2):
        return
    streamed, panel = unviewed(unwidened(matmul.lhs)), unviewed(matmul.rhs)
    if not sizes.at_most(columns, _FEWEST_COLUMNS - 1) and tiles.share_a_set(_row_bytes(streamed)):
        yield streamed
    if producer(panel, Pack):
        return
    # The values of attention are read in place, as short pieces of a projection's rows.
    summed = [right.index(x) for x in matmul.summed() if x in right]
    if len(summed) == 1 and (length := _row_bytes(panel)) and columns != panel.shape[-1]:
        depth, stride = matmul.rhs.shape[summed[0]], stride_along(matmul.rhs, summed[0])
        conflicts = not sizes.at_most(depth, tiles.rows_in_l1(length))
        if stride == panel.shape[-1] and conflicts and length % (4 * Target.line_bytes) == 0:
            yield panel


def _row_bytes(tensor: Tensor) -> int:
    """0 if that is not known."""
    length = tensor.shape[-1] if tensor.rank else 0
    return length * tensor.dtype.itemsize if isinstance(length, int) else 0


def _can_have_wider_rows(tensor: Tensor) -> bool:
    source = producer(tensor, Op)
    if source is None or source.out is None or isinstance(source, IntermediateBuffer):
        return False
    ops = [source, *map(view, walk.users(tensor.value))]
    are_kernels = all(x and is_kernel_op(x) and not x.has(Trait.SEQUENTIAL) for x in ops)
    return are_kernels and not _is_returned(tensor)


def _is_returned(tensor: Tensor) -> bool:
    """As it is, so that wider rows would take a copy."""
    for user in walk.users(tensor.value):
        seen = view(user)
        if user.name == "func.return" or (isinstance(seen, Reshape) and _is_returned(seen.result)):
            return True
    return False


def _with_wider_rows(narrow: Tensor) -> Tensor:
    *leading, length = narrow.shape
    zeros, ones = (0,) * narrow.rank, (1,) * narrow.rank
    gap = Target.line_bytes + _PAGE_BYTES * (_row_bytes(narrow) % _ALIASED_IN_L2 == 0)
    wide = Empty((*leading, length + gap // narrow.dtype.itemsize), narrow.dtype)
    stored = Insert(narrow, wide.build(), zeros).build()
    return into_new(Slice(stored, zeros, ones, narrow.shape))
