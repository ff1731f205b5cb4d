"""Reads a sum of products of narrow elements as one of words, which each hold several."""

from dataclasses import replace

from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.lowering.emit import element_bytes
from dlcomp.lowering.schedule.kernel import Access, Stage
from dlcomp.lowering.schedule.nest import Loop, Nest
from dlcomp.target.cpu import WORD_BYTES, Dot

_WIDENINGS = {
    "uint8": [("arith.extui", "i8")],
    "int8": [("arith.extsi", "i8")],
    "bfloat16": [("arith.extf", "bf16"), ("arith.bitcast", "i16")],
}
"""The ops that lead back to a stored element, and the type that each starts from."""


def _made_by(value: ir.Value, *names: str) -> list[ir.Value]:
    operation = walk.defining(value)
    return list(operation.operands) if operation is not None and operation.name in names else []


def _narrow_read(stage: Stage, value: ir.Value, dtype_name: str) -> Access | None:
    for name, source in _WIDENINGS[dtype_name]:
        if not (operands := _made_by(value, name)) or str(operands[0].type) != source:
            return None
        value = operands[0]
    return stage.accesses.get(value)


def narrow_factors(stage: Stage, dot: Dot) -> list[Access]:
    """The data and the weights, if all that `stage` does is what `dot` does to each pair."""
    if (
        len(stage.outputs) != 1
        or stage.writes
        or element_bytes(stage.outputs[0].buffer.type) != WORD_BYTES
    ):
        return []
    terms = _made_by(walk.terminator(stage.body).operands[0], "arith.addi", "arith.addf")
    if not terms or stage.accesses.get(terms[1]) != stage.outputs[0]:
        return []
    pairs = zip(_made_by(terms[0], "arith.muli", "arith.mulf"), (dot.data, dot.weights))
    reads = [_narrow_read(stage, value, dtype.name) for value, dtype in pairs]
    found = [x for x in reads if x]
    return found if len(found) == len(stage.reads) == 2 else []


def in_words(nest: Nest, loop: Loop, dot: Dot) -> Nest | None:
    """Without `loop`, if its iterations are the elements of one word of each factor."""
    first, *others = nest.kernel.stages
    factors = narrow_factors(first, dot)
    if not factors or loop.extent != dot.group or loop not in nest.private(first):
        return None
    shorter = nest.replacing([loop], [], {loop.counter: 0})
    if any(nest.stride(x, loop) != 1 or shorter.address(x) % dot.group != 0 for x in factors):
        return None
    words = {x: replace(x, address=x.address // dot.group, group=dot.group) for x in factors}
    accesses = {value: words.get(access, access) for value, access in first.accesses.items()}
    stage = replace(first, accesses=accesses, dot=(dot, *words.values()))
    return replace(shorter, kernel=replace(nest.kernel, stages=[stage, *others]))
