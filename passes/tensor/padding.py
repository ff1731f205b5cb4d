"""Lets a kernel write its result into a larger tensor, where padding would take a copy."""

from collections import defaultdict
from dataclasses import replace
from functools import reduce

from mlir import ir

from dlcomp.dialects.core import Op, OpSet, Tensor, Trait, producer, view, walk
from dlcomp.dialects.dlgraph.movement import Pad, Slice, View, retype
from dlcomp.dialects.dlgraph.reductions import Conv, Window
from dlcomp.dialects.dltensor.ops import Border, Insert, Pack, into_new
from dlcomp.dialects.dltensor.winograd import WinogradInput
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.cleanup import remove_dead_code
from dlcomp.passes.infra.matching import only_user
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.passes.tensor.cache_set_padding import pad_conflicting_rows

_LOOKBACK = 48

in_place = Patterns("dltensor")


@register_pass("pad-in-place")
def pad_in_place(root: ir.Operation) -> None:
    """Saves the copies that padding takes, and pads rows that would conflict in cache sets."""
    _share_pads(root)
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


def _is_epilogue(tensor: Tensor) -> bool:
    """Whether `tensor` is likely to be computed in the registers of a reduction."""
    found = [tensor]
    for each in found:
        op = producer(each, Op)
        if op is None or len(OpSet(walk.users(each.value))) > (1 if each == tensor else 2):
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
