"""Lets a kernel write its result into a larger tensor, where a copy or a bad stride would cost."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

from mlir import ir

from dlcomp.dialects import sizes, walk
from dlcomp.dialects.declare import Op, Trait, producer, view
from dlcomp.dialects.dlgraph.movement import Pad, Slice, View, retype
from dlcomp.dialects.dlgraph.reductions import Contract, Conv, Window
from dlcomp.dialects.dltensor import Border, Empty, Insert, Pack, Stash, into_new
from dlcomp.dialects.tensor import Tensor
from dlcomp.dialects.winograd import WinogradInput
from dlcomp.passes import tiles
from dlcomp.passes.cleanup import remove_dead_code
from dlcomp.passes.editing import interpose
from dlcomp.passes.fusion import is_kernel_op
from dlcomp.passes.matching import only_user, stride_along, unviewed, unwidened
from dlcomp.passes.registry import register_pass
from dlcomp.passes.rewrite import Patterns
from dlcomp.passes.target import Target

_LOOKBACK = 48
_FEWEST_COLUMNS = 128
"""A narrower product reads each row too few times for conflicts to matter."""

in_place = Patterns("dltensor")


@register_pass("pad-in-place")
def pad_in_place(root: ir.Operation) -> None:
    """Saves the copies that padding takes, and pads rows that would crowd some cache sets."""
    _share_pads(root)
    in_place.apply(root)
    for operation in walk.nested(root, str(Contract.destination_name())):
        product = view(operation)
        assert isinstance(product, Contract)
        for tensor in dict.fromkeys(_crowded_operands(product)):
            if _can_have_wider_rows(tensor):
                interpose(tensor, _with_wider_rows)


def _only_grows(op: Pad) -> bool:
    return all(sizes.at_most(0, n) for n in op.low + op.high) and not any(op.interior)


def _is_filtered(value: ir.Value) -> bool:
    """Whether only convolutions read it, for which it has to be stored."""
    return all(
        isinstance(op, Conv | WinogradInput)
        or (isinstance(op, View) and _is_filtered(op.result.value))
        for op in map(view, walk.users(value))
    )


def _share_pads(root: ir.Operation) -> None:
    """Several filters of one input each read a part of its widest padding."""
    families: dict[object, list[Pad]] = defaultdict(list)
    for operation in walk.nested(root, str(Pad.destination_name())):
        if isinstance(op := view(operation), Pad) and _only_grows(op):
            # Amounts that come from the input's own sizes are known before the first of the pads.
            own, needed = (
                {s for n in x for s in sizes.symbols(n)} for x in (op.input.shape, op.low + op.high)
            )
            if needed <= own and _is_filtered(operation.result):
                families[operation.block, *op.inputs].append(op)
    for family in (x for x in families.values() if len(x) > 1):
        low, high = (
            tuple(reduce(sizes.maximum, amounts) for amounts in zip(*sides))
            for sides in ([x.low for x in family], [x.high for x in family])
        )
        with ir.InsertionPoint(family[0].operation), family[0].operation.location:
            widest = into_new(replace(family[0], low=low, high=high))
            for op in family:
                starts = tuple(most - own for most, own in zip(low, op.low))
                part = into_new(Slice(widest, starts, (1,) * widest.rank, op.result.shape))
                op.result.value.replace_all_uses_with(retype(part, op.result.value.type).value)
    remove_dead_code(root)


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
    if not _only_grows(op) or op.low[-1:] + op.high[-1:] != (0, 0) or not _is_epilogue(op.input):
        return None
    border = into_new(Border(op.value, op.result.shape, op.low, op.high))
    return Insert(op.input, border, op.low).build()


def _crowded_operands(product: Contract) -> Iterator[Tensor]:
    """Those whose rows fall into too few sets of the L1 cache for a tile to keep them there."""
    left, right, result = product.labels()
    extents = product.extents()
    columns = sizes.product(extents[x] for x in result if x not in left)
    rows = sizes.product(extents[x] for x in result if x not in right)
    if sizes.at_most(rows, tiles.STRIDED_ROWS // 2):
        return
    streamed, panel = unviewed(unwidened(product.lhs)), unviewed(product.rhs)
    if not sizes.at_most(columns, _FEWEST_COLUMNS - 1) and tiles.share_a_set(_row_bytes(streamed)):
        yield streamed
    # The values of attention are read in place, as short pieces of a projection's rows.
    summed = [right.index(x) for x in product.summed() if x in right]
    if len(summed) == 1 and (length := _row_bytes(panel)) and columns != panel.shape[-1]:
        depth, stride = product.rhs.shape[summed[0]], stride_along(product.rhs, summed[0])
        is_crowded = not sizes.at_most(depth, tiles.rows_in_l1(length))
        if stride == panel.shape[-1] and is_crowded and length % (4 * Target.line_bytes) == 0:
            yield panel


def _row_bytes(tensor: Tensor) -> int:
    """0 if that is not known."""
    length = tensor.shape[-1] if tensor.rank else 0
    return length * tensor.dtype.itemsize if isinstance(length, int) else 0


def _can_have_wider_rows(tensor: Tensor) -> bool:
    source = producer(tensor, Op)
    if source is None or source.out is None or isinstance(source, Stash):
        return False
    ops = [source, *map(view, walk.users(tensor.value))]
    return all(x and is_kernel_op(x) and not x.has(Trait.SEQUENTIAL) for x in ops)


def _with_wider_rows(narrow: Tensor) -> Tensor:
    *leading, length = narrow.shape
    zeros, ones = (0,) * narrow.rank, (1,) * narrow.rank
    wide = Empty((*leading, length + Target.line_bytes // narrow.dtype.itemsize), narrow.dtype)
    stored = Insert(narrow, wide.build(), zeros).build()
    return into_new(Slice(stored, zeros, ones, narrow.shape))
