"""Recognises reductions: updates of an element, such as `+=`, that may happen in any order."""

import math

from mlir import ir

from dlcomp.dialects.core import current_context, walk
from dlcomp.lowering.codegen.lanes import HORIZONTAL
from dlcomp.lowering.emit import constant, element_type
from dlcomp.lowering.script.polyhedral.statements import buffers

_SUBTRACTIONS = {"arith.subf": "arith.addf", "arith.subi": "arith.addi"}
_ROUNDINGS = {"arith.extf", "arith.truncf", "arith.bitcast"}
_WIDENINGS = {"arith.extsi", "arith.extui"}


def reduction_of(store: ir.Operation) -> tuple[ir.Operation, str, bool] | None:
    """The load of the old value, the op that combines, and whether there are conversions."""
    value, buffer, *index = store.operands
    top = _before(value, _ROUNDINGS | {"arith.trunci"})
    if top is None or (combiner := _SUBTRACTIONS.get(top.name, top.name)) not in HORIZONTAL:
        return None
    is_float, is_ring = combiner.endswith("f"), HORIZONTAL[combiner][1] is not None
    conversions = _ROUNDINGS if is_float else _WIDENINGS if is_ring else set()
    if (
        top.result != value
        and _before(value, {"arith.trunci"} if is_ring and not is_float else conversions) != top
    ):
        return None
    size = current_context().analysis.size
    for term in _terms(top, combiner):
        load = _before(term, conversions)
        if load is None or load.name != "memref.load" or load.operands[0] != buffer:
            continue
        if [*map(size, load.operands[1:])] == [*map(size, index)] and _is_fresh(load, store):
            return load, combiner, top.result != value or load.result != term
    return None


def _before(value: ir.Value, conversions: set[str]) -> ir.Operation | None:
    """The op that gives `value`, but for conversions, if nothing else uses what lies between."""
    source = walk.defining(value)
    if source is None or len(walk.users(value)) > 1:
        return None
    return _before(source.operands[0], conversions) if source.name in conversions else source


def _terms(operation: ir.Operation, combiner: str) -> list[ir.Value]:
    terms = []
    for value in operation.operands[: 1 if operation.name in _SUBTRACTIONS else 2]:
        inner = _before(value, set())
        is_chain = inner is not None and _SUBTRACTIONS.get(inner.name, inner.name) == combiner
        terms += _terms(inner, combiner) if is_chain else [value]
    return terms


def _is_fresh(load: ir.Operation, store: ir.Operation) -> bool:
    if load.block != store.block:
        return False
    siblings = walk.operations(store.block)
    between = siblings[siblings.index(load) : siblings.index(store)]
    return not any(load.operands[0] in buffers(x, "store") for x in between)


def neutral(combiner: str, to: ir.Type) -> ir.Value:
    element, start = element_type(to), HORIZONTAL[combiner][1]
    if start is not None:
        return constant(-0.0 if combiner == "arith.addf" else start, to)
    is_maximum = "max" in combiner
    if isinstance(element, ir.FloatType):
        return constant(-math.inf if is_maximum else math.inf, to)
    lowest = 0 if combiner.endswith("ui") else 2 ** (getattr(element, "width", 64) - 1)
    return constant(lowest if is_maximum else lowest - 1, to)
