"""Lets a kernel write its result into a larger tensor, where padding would take a copy."""

from collections import defaultdict
from dataclasses import replace
from functools import reduce

from mlir import ir

from dlcomp.dialects.core import Op, OpSet, Tensor, Trait, producer, view, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.host import Constant
from dlcomp.dialects.dlgraph.movement import Concat, Pad, Slice, View, retype
from dlcomp.dialects.dlgraph.reductions import Conv, Window
from dlcomp.dialects.dltensor.ops import Border, Insert, Pack, into_new
from dlcomp.dialects.dltensor.winograd import WinogradInput
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.matching import elementwise_cone, only_user, sole_producer
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.tensor.branch_epilogues import is_choice_of_reductions
from dlcomp.passes.tensor.cache_set_padding import pad_conflicting_rows
from dlcomp.passes.tensor.fusion import is_kernel_op
from dlcomp.target.tiles import LONG_CHAIN

_LOOKBACK = 48

in_place = Patterns("dltensor")


@register_pass("pad-in-place")
def pad_in_place(root: ir.Operation) -> None:
    """Saves the copies that padding takes, and pads rows that would conflict in cache sets."""
    _share_pads(root)
    _read_from_padded(root)
    in_place.apply(root)
    pad_conflicting_rows(root)


def _only_grows(op: Pad) -> bool:
    return all(sizes.at_most(0, n) for n in op.low + op.high) and not any(op.interior)


def _is_filtered(value: ir.Value) -> bool:
    """Whether a convolution reads it, for which it has to be stored."""
    return any(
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


def _can_be_in_place(op: Pad) -> bool:
    """Pooling tests for the border as it goes, and a border along the lanes would be masked."""
    user = only_user(op.result.value)
    is_pooled = user is not None and user.name == Window.destination_name()
    return _only_grows(op) and op.low[-1:] + op.high[-1:] == (0, 0) and not is_pooled


def _can_read_a_view(op: Op | None) -> bool:
    return isinstance(op, Concat) or bool(op and is_kernel_op(op) and not isinstance(op, Pad))


def _read_from_padded(root: ir.Operation) -> None:
    """The other readers of what is padded read the inside, so that it is stored only there."""
    for operation in walk.nested(root, str(Pad.destination_name())):
        op = view(operation)
        assert isinstance(op, Pad)
        source, filler = producer(op.input, Op), producer(op.value, Constant)
        if not (source and filler and _can_be_in_place(op) and _is_filtered(operation.result)):
            continue
        others = [view(user) for user in walk.users(op.input.value) if user != operation]
        is_local = source.operation.block == operation.block and not source.has(Trait.VIEW)
        if not (others and is_local and (is_kernel_op(source) or isinstance(source, Concat))):
            continue
        if not all(map(_can_read_a_view, others)):
            continue
        own = {symbol for size in op.input.shape for symbol in sizes.symbols(size)}
        if not all(sizes.symbols(amount) <= own for amount in op.low + op.high):
            continue
        with ir.InsertionPoint.after(source.operation), operation.location:
            padded = into_new(replace(op, value=build.constant(filler.value)))
            inside = into_new(Slice(padded, op.low, (1,) * padded.rank, op.input.shape))
            for old, new in ((op.result, padded), (op.input, inside)):
                same = retype(new, old.value.type).value
                old.value.replace_all_uses_except(same, padded.value.owner.operation)
    remove_dead_code(root)


def _is_epilogue(tensor: Tensor) -> bool:
    """Whether `tensor` is likely to be computed in the registers of a reduction."""
    found = [tensor]
    for each in found:
        if len(OpSet(walk.users(each.value))) > (1 if each == tensor else 2):
            continue
        if (op := producer(each, Op)) is None:
            if is_choice_of_reductions(each):
                return True
            continue
        if op.has(Trait.REDUCES):
            return True
        if (op.has(Trait.ELEMENTWISE) or isinstance(op, Pack)) and len(found) < _LOOKBACK:
            found += op.inputs
    return False


def _is_long_chain(tensor: Tensor) -> bool:
    """Behind a test for the border, those of neighbouring vectors would not be interleaved."""
    ops = elementwise_cone(tensor, _LOOKBACK)
    return sum(op.has(Trait.ELEMENTWISE) for op in ops) > LONG_CHAIN


@in_place.pattern
def write_inside_border(op: Pad) -> Tensor | None:
    if not _can_be_in_place(op):
        return None
    source = sole_producer(op.input, Op)
    if isinstance(source, Concat) and len(source.pieces) <= build.MOST_PIECES:
        pieces, axis = source.pieces, source.dim
    elif _is_epilogue(op.input) or isinstance(source, Pack) or _is_long_chain(op.input):
        pieces, axis = (op.input,), 0
    else:
        return None
    whole = into_new(Border(op.value, op.result.shape, op.low, op.high))
    for piece, start in zip(pieces, build.offsets(x.shape[axis] for x in pieces)):
        starts = tuple(low + start * (n == axis) for n, low in enumerate(op.low))
        whole = Insert(piece, whole, starts).build()
    return whole
