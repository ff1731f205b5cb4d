"""Finds the keys that a mask leaves to each query of an attention, so that the rest can be skipped.

That happens at run time, from the mask's values. So causality, windows and padding are one case,
however a model computes them.
"""

from dataclasses import dataclass

from mlir import ir

from dlcomp.dialects.core import DType, Op, Tensor, Trait, producer, walk
from dlcomp.dialects.core.dtypes import BOOL, FLOAT32, INT32
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.dlgraph.elementwise import Add, Cast, Equal, LessEqual, Select, Sub
from dlcomp.dialects.dlgraph.movement import Broadcast, Iota, Reshape
from dlcomp.dialects.dlgraph.reductions import Contract, Reduce, neutral
from dlcomp.dialects.dltensor.ops import IntermediateBuffer, PlainKeys, VisibleKeys, into_new
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.matching import either_way, is_splat, splat
from dlcomp.passes.infra.numerics import Liberty
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.target.cpu import Target, find_target

HIDDEN = -(2.0**127)
"""Added to a score, so low a value leaves it no weight unless the scores overflow."""
_FEWEST_KEYS = 256

skipping = Patterns("dltensor", needs=Liberty.GUARDED)


@dataclass(frozen=True)
class _Mask:
    values: Tensor
    """What is added to the scores, or the bools that select them."""
    unmasked: Tensor
    """The scores before it."""
    hiding_flag: bool = True

    def hidden(self) -> tuple[Tensor, bool]:
        """A bool for each key, and the value that it has where the key is hidden."""
        if self.values.dtype == BOOL:
            return self.values, self.hiding_flag
        return into_new(LessEqual(self.values, _filled(self.values, HIDDEN))), True

    def untouched(self) -> tuple[Tensor, bool]:
        """The same, where the score stays as it is."""
        if self.values.dtype == BOOL:
            return self.values, not self.hiding_flag
        return into_new(Equal(self.values, _filled(self.values, 0))), True


@register_pass("find-visible-keys")
def find_visible_keys(root: ir.Operation, *, target: str = "host") -> None:
    """Tells each masked attention the first and the last key that each query can see."""
    skipping.apply(root, find_target(target))


@skipping.pattern
def bound_keys(op: Contract, target: Target) -> Tensor | None:
    buffered = next(filter(None, (producer(x, IntermediateBuffer) for x in op.inputs)), None)
    if buffered is None or len(op.summed()) != 1 or not walk.is_used_once(buffered.result.value):
        return None
    weights = buffered.input
    if weights.dtype != FLOAT32 or sizes.at_most(weights.shape[-1], _FEWEST_KEYS - 1):
        return None
    if (softmax := _softmax_behind(weights)) is None or (mask := _mask(softmax.input)) is None:
        return None
    first, last = _bounds(*mask.hidden())
    visible = VisibleKeys(weights, first, last)
    # On a GPU, to read a mask takes longer than to multiply.
    if target.device and _depends_on_products_alone(mask.unmasked):
        visible = PlainKeys(weights, first, last, _plain_end(mask, first, last))
    marked = into_new(IntermediateBuffer(into_new(visible)))
    return into_new(op.mapped(lambda x: marked if x == buffered.result else x))


def _softmax_behind(weights: Tensor) -> Softmax | None:
    """The softmax that they are, or that they are but for more zeros."""
    op = producer(weights, Op)
    if isinstance(op, Select):
        _, then, otherwise = op.inputs
        kept = then if is_splat(otherwise, 0) else otherwise if is_splat(then, 0) else None
        return _softmax_behind(kept) if kept else None
    return op if isinstance(op, Softmax) and op.axis == weights.rank - 1 else None


def _mask(scores: Tensor) -> _Mask | None:
    op = producer(scores, Op)
    if isinstance(op, IntermediateBuffer):
        return _mask(op.input)
    if isinstance(op, Select):
        condition, then, otherwise = op.inputs
        for choice, kept, flag in (then, otherwise, True), (otherwise, then, False):
            if (filler := splat(choice)) is not None and filler <= HIDDEN:
                return _Mask(flags, kept, flag) if (flags := _shared(condition)) else None
    for unmasked, term in either_way(op if isinstance(op, Add) else None):
        if values := _shared(term):
            return _Mask(values, unmasked)
    return None


def _depends_on_products_alone(scores: Tensor) -> bool:
    """Whether they are one function of one matmul's results, for all the keys of a row."""
    found, matmuls = [scores], 0
    for each in found:
        op = producer(each, Op)
        keeps_keys = isinstance(op, Reshape) and op.shape[-1:] == op.input.shape[-1:]
        if op is not None and (op.has(Trait.ELEMENTWISE) or keeps_keys):
            found += [x for x in op.inputs if x not in found]
        elif isinstance(op, Contract):
            matmuls += 1
        elif not (isinstance(op, Broadcast) and op.source_shape[-1] == 1):
            return False
    return matmuls == 1


def _shared(mask: Tensor) -> Tensor | None:
    """What it is repeated from, with the same rank. One for each head would cost what it saves."""
    repeat = producer(mask, Broadcast)
    if repeat is None or repeat.source_shape[-1] == 1:
        return None
    small = into_new(Reshape(repeat.input, repeat.source_shape))
    return into_new(Broadcast(small, (*small.shape[:-1], mask.shape[-1])))


def _filled(like: Tensor, value: float, dtype: DType | None = None) -> Tensor:
    return into_new(
        Broadcast(build.constant(value, like.dtype if dtype is None else dtype), like.shape)
    )


def _chosen(flags: Tensor, flag: bool, then: Tensor, otherwise: Tensor) -> Tensor:
    return into_new(Select(flags, *((then, otherwise) if flag else (otherwise, then))))


def _over_keys(x: Tensor, kind: str) -> Tensor:
    return into_new(Reduce(x, kind, (x.rank - 1,)))


def _bounds(flags: Tensor, hides: bool) -> list[Tensor]:
    """The first and the last visible key of each row. Where none is, the first is greater."""
    keys = into_new(Cast(into_new(Iota(flags.shape, flags.rank - 1)), INT32))
    return [
        _over_keys(_chosen(flags, hides, _filled(keys, neutral(kind, INT32)), keys), kind)
        for kind in ("min", "max")
    ]


def _plain_end(mask: _Mask, first: Tensor, last: Tensor) -> Tensor:
    """That of a row's visible keys if the mask leaves all their scores as they are, else 0."""
    flags, flag = mask.untouched()
    ones, zeros = (_filled(flags, x, INT32) for x in (1, 0))
    count = _over_keys(_chosen(flags, flag, ones, zeros), "sum")
    end = into_new(Add(last, _filled(last, 1)))
    is_plain = into_new(Equal(into_new(Sub(end, first)), count))
    return into_new(Select(is_plain, end, _filled(end, 0)))
