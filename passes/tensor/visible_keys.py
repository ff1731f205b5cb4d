"""Finds the keys that a mask leaves to each query of an attention, so that the rest can be skipped.

That happens at run time, from the mask's values. So causality, windows and padding are one case,
however a model computes them.
"""

from mlir import ir

from dlcomp.dialects.core import Op, Tensor, producer, walk
from dlcomp.dialects.core.dtypes import FLOAT32, INT32
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.dlgraph.elementwise import Add, Cast, LessEqual, Select
from dlcomp.dialects.dlgraph.movement import Broadcast, Iota, Reshape
from dlcomp.dialects.dlgraph.reductions import Contract, Reduce, neutral
from dlcomp.dialects.dltensor.ops import IntermediateBuffer, VisibleKeys, into_new
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.matching import either_way, is_splat, splat
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

HIDDEN = -(2.0**127)
"""Added to a score, so low a value leaves it no weight unless the scores overflow."""
_FEWEST_KEYS = 256

skipping = Patterns("dltensor", needs=Liberty.GUARDED)


@register_pass("find-visible-keys")
def find_visible_keys(root: ir.Operation) -> None:
    """Tells each masked attention the first and the last key that each query can see."""
    skipping.apply(root)


@skipping.pattern
def bound_keys(op: Contract) -> Tensor | None:
    buffered = next(filter(None, (producer(x, IntermediateBuffer) for x in op.inputs)), None)
    if buffered is None or len(op.summed()) != 1 or not walk.is_used_once(buffered.result.value):
        return None
    weights = buffered.input
    if weights.dtype != FLOAT32 or sizes.at_most(weights.shape[-1], _FEWEST_KEYS - 1):
        return None
    if (softmax := _softmax_behind(weights)) is None or (hidden := _hidden(softmax.input)) is None:
        return None
    marked = into_new(IntermediateBuffer(into_new(VisibleKeys(weights, *_bounds(*hidden)))))
    return into_new(op.mapped(lambda x: marked if x == buffered.result else x))


def _softmax_behind(weights: Tensor) -> Softmax | None:
    """The softmax that they are, or that they are but for more zeros."""
    op = producer(weights, Op)
    if isinstance(op, Select):
        _, then, otherwise = op.inputs
        kept = then if is_splat(otherwise, 0) else otherwise if is_splat(then, 0) else None
        return _softmax_behind(kept) if kept else None
    return op if isinstance(op, Softmax) and op.axis == weights.rank - 1 else None


def _hidden(scores: Tensor) -> tuple[Tensor, bool] | None:
    """A bool for each key, and the value that it has where the key is hidden."""
    op = producer(scores, Op)
    if isinstance(op, IntermediateBuffer):
        return _hidden(op.input)
    if isinstance(op, Select):
        condition, *choices = op.inputs
        for choice, value in zip(choices, (True, False)):
            if (filler := splat(choice)) is not None and filler <= HIDDEN:
                return (mask, value) if (mask := _shared(condition)) else None
    for _, term in either_way(op if isinstance(op, Add) else None):
        if mask := _shared(term):
            return into_new(LessEqual(mask, _filled(mask, build.constant(HIDDEN, FLOAT32)))), True
    return None


def _shared(mask: Tensor) -> Tensor | None:
    """What it is repeated from, with the same rank. One for each head would cost what it saves."""
    repeat = producer(mask, Broadcast)
    if repeat is None or repeat.source_shape[-1] == 1:
        return None
    small = into_new(Reshape(repeat.input, repeat.source_shape))
    return into_new(Broadcast(small, (*small.shape[:-1], mask.shape[-1])))


def _filled(like: Tensor, scalar: Tensor) -> Tensor:
    return into_new(Broadcast(scalar, like.shape))


def _bounds(flags: Tensor, hides: bool) -> list[Tensor]:
    """The first and the last visible key of each row. Where none is, the first is greater."""
    last_axis = flags.rank - 1
    keys = into_new(Cast(into_new(Iota(flags.shape, last_axis)), INT32))

    def extreme(kind: str) -> Tensor:
        none = _filled(flags, build.constant(neutral(kind, INT32), INT32))
        visible = into_new(Select(flags, *((none, keys) if hides else (keys, none))))
        return into_new(Reduce(visible, kind, (last_axis,)))

    return [extreme("min"), extreme("max")]
