"""Recognises the fused parts of a kernel as a matmul, a softmax of its rows, and another matmul."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlir.dialects import arith

from dlcomp.lowering.schedule.bodies import RUNNING_MAXIMUM, Body, Compute, Node, Read, read_body
from dlcomp.lowering.schedule.kernel import Access
from dlcomp.lowering.schedule.matmul import Matmul, matmul_of
from dlcomp.lowering.schedule.nest import Loop, Mode, Nest


@dataclass(frozen=True)
class Attention:
    scores: Matmul
    mix: Matmul
    widening: Body
    """Gives a score as the softmax takes it, from how the first part would store it."""
    zeroes_nan: bool
    """Whether probabilities that are NaN become 0, as those of a row that sees no key do."""
    half: str | None
    """The type in which both matmuls may take their operands, if it is a half float."""


def attention_of(nests: Sequence[Nest]) -> Attention | None:
    if len(nests) != 3 or len(nests[1].kernel.stages) != 3:
        return None
    first, softmax, last = nests
    if not ((scores := matmul_of(first)) and (mix := matmul_of(last))):
        return None
    (peak, powers, scaling), stored = softmax.kernel.stages, first.kernel.stages[1].outputs
    rows = [x for x in softmax.shared if x.mode is Mode.SERIAL]
    hand_overs = [
        (first, stored, scores.axes.rows, scores.axes.columns),
        (softmax, peak.reads, rows, softmax.private(peak)),
        (softmax, scaling.outputs, rows, softmax.private(scaling)),
        (last, mix.lhs.reads, mix.axes.rows, mix.axes.summed),
    ]
    if not all(_is_rows_of_keys(*x) for x in hand_overs) or not mix.lhs.is_widened_load:
        return None
    accesses = (
        x for nest in (first, last) for s in nest.kernel.stages for x in s.accesses.values()
    )
    is_chain = [x.buffer for x in accesses if x.is_scratch] == [scaling.outputs[0].buffer]
    is_chain &= peak.reads[0].buffer == stored[0].buffer
    if not is_chain or scores.axes.batch or mix.axes.batch or str(mix.element) != "f32":
        return None
    maximum, result = read_body(peak), _unrounded(read_body(scaling).results[0])
    guarded = _unless_nan(result)
    match maximum.results, guarded or result:
        case [Compute(name, (_, score))], Compute(
            "arith.mulf", (_, Compute("arith.divf", (_, Read(total))))
        ) if (
            name == RUNNING_MAXIMUM and total == powers.outputs[0] and str(scores.element) == "f32"
        ):
            # The probabilities may be rounded if they, or what they become, are anyway.
            is_rounded = 2 in (mix.lhs.reads[0].size, last.kernel.stages[1].outputs[0].size)
            is_narrow = is_rounded and mix.rhs.narrow == scores.rhs.narrow
            widening = Body(maximum.steps[:-1], [score])
            return Attention(
                scores, mix, widening, bool(guarded), scores.half if is_narrow else None
            )
    return None


def _is_rows_of_keys(
    nest: Nest, accesses: Sequence[Access], rows: Sequence[Loop], keys: Sequence[Loop]
) -> bool:
    if not len(accesses) == len(rows) == len(keys) == 1 or not accesses[0].is_scratch:
        return False
    return nest.address(accesses[0]) == rows[0].counter.expr * keys[0].extent + keys[0].counter.expr


def _unrounded(node: Node) -> Node:
    """What it is before it is converted to a half float and back, as `scalars` does that."""
    match node:
        case Compute("arith.bitcast" | "arith.truncf" | "arith.extf", (source,)):
            return _unrounded(source)
        case Compute("arith.shli", (Compute("arith.extui", (source,)), shift)) if _is(shift, 16):
            return _unrounded(source)
        case Compute("arith.trunci", (Compute("arith.shrui", (source, shift)),)) if _is(shift, 16):
            return _unrounded(source)
        case Compute(
            "arith.trunci", (Compute("arith.select", (_, _, Compute("arith.shrui", (nearest, _)))),)
        ):
            match nearest:
                case Compute("arith.addi", (Compute("arith.addi", (bits, half)), _)) if _is(
                    half, 0x7FFF
                ):
                    return _unrounded(bits)
    return node


def _unless_nan(node: Node) -> Node | None:
    """`x`, if it is `x if x == x else 0`."""
    match node:
        case Compute("arith.select", (Compute("arith.cmpf", tested) as test, kept, other)):
            is_equality = test.attributes["predicate"].value == arith.CmpFPredicate.OEQ
            is_guard = is_equality and {*map(_unrounded, tested)} == {_unrounded(kept)}
            return _unrounded(kept) if is_guard and _is(other, 0) else None
    return None


def _is(node: Node, value: int) -> bool:
    match node:
        case Compute("arith.constant", attributes={"value": constant}):
            return bool(constant.value == value)
    return False
