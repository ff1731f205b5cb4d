"""Recognises attention by its shape: a matmul, then a softmax of its rows, then a matmul.

Whatever elementwise ops lie between them (scales, masks, caps, guards against NaN) come along.
Stashing the scores and the probabilities makes the three one kernel, which holds a few rows of
each at a time.
"""

from collections.abc import Iterator
from dataclasses import replace

from mlir import ir

from dlcomp.dialects.core import Op, Tensor, Trait, producer, walk
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.dlgraph.elementwise import Cast
from dlcomp.dialects.dlgraph.movement import Reshape, Transpose
from dlcomp.dialects.dlgraph.narrow_operands import Widen
from dlcomp.dialects.dlgraph.reductions import Contract
from dlcomp.dialects.dltensor.ops import IntermediateBuffer, into_new
from dlcomp.dialects.symbolic import sizes
from dlcomp.passes.infra.matching import is_constant, unwidened
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns

_LOOKBACK = 64
"""How many ops are searched between two of the three."""
_FEWEST_ROWS = 4
"""Threads divide the rows, and with fewer they do better dividing the columns."""

attention = Patterns("dltensor")


@register_pass("recognise-attention")
def recognise_attention(root: ir.Operation) -> None:
    """Marks the scores and probabilities of attention, so that they stay inside one kernel."""
    attention.apply(root)


def _sources(tensor: Tensor, *, through_reshapes: bool) -> Iterator[Op]:
    """The ops that `tensor` is an elementwise function of."""
    found = [tensor]
    for each in found:
        if (op := producer(each, Op)) is None or len(found) > _LOOKBACK:
            continue
        keeps_rows = isinstance(op, Reshape) and op.shape[-2:] == op.input.shape[-2:]
        if op.has(Trait.ELEMENTWISE) or (through_reshapes and keeps_rows):
            found += [x for x in op.inputs if x not in found]
        else:
            yield op


def _is_on_rows(op: Op) -> bool:
    if not isinstance(op, Softmax) or op.axis != op.input.rank - 1:
        return False
    return not sizes.at_most(sizes.product(op.input.shape[:-1]), _FEWEST_ROWS - 1)


def _has_weights(op: Contract) -> bool:
    """They would be streamed again for each few rows."""
    return any(map(is_constant, op.inputs))


@attention.pattern
def buffer_scores(op: Softmax) -> Tensor | None:
    sources = _sources(op.input, through_reshapes=True)
    if _is_on_rows(op) and any(isinstance(x, Contract) and not _has_weights(x) for x in sources):
        return into_new(replace(op, input=into_new(IntermediateBuffer(op.input))))
    return None


def _buffered(operand: Tensor) -> Tensor:
    if (narrow := unwidened(operand)) == operand:
        return into_new(IntermediateBuffer(operand))
    if cast := producer(narrow, Cast):  # A softmax keeps its powers only in a result that is wide.
        narrow = into_new(replace(cast, input=into_new(IntermediateBuffer(cast.input))))
    return into_new(Widen(into_new(IntermediateBuffer(narrow))))


def probabilities_side(op: Contract) -> int | None:
    """Which operand is a softmax along the sum, whose rows are all in the result."""
    *labels, result = op.labels()
    for side, (own, operand) in enumerate(zip(labels, op.inputs)):
        rows = own[:-1]
        if _has_weights(op) or len(set(rows) & set(result)) < len(rows) or own[-1:] in result:
            continue
        if not walk.is_used_once(operand.value):
            continue  # They are stored anyway, as for a backward pass.
        if any(map(_is_on_rows, _sources(unwidened(operand), through_reshapes=False))):
            return side
    return None


def with_rows_first(op: Contract, side: int) -> Tensor:
    """Builds `op` with the rows of that operand as its outer loops, and transposes its result."""
    left, right, result = op.labels()
    rows = (left, right)[side][:-1]
    order = rows + "".join(label for label in result if label not in rows)
    mixed = into_new(replace(op, equation=f"{left},{right}->{order}"))
    return mixed if order == result else into_new(Transpose(mixed, tuple(map(order.index, result))))


@attention.pattern
def buffer_probabilities(op: Contract) -> Tensor | None:
    if (side := probabilities_side(op)) is None:
        return None
    operands = op.inputs
    operands[side] = _buffered(operands[side])
    return with_rows_first(Contract(operands[0], operands[1], op.equation), side)
