"""Replaces elementwise ops from one 8-bit tensor to another by a table of their 256 results.

A quantizer rounds after each step of an activation such as GELU, which makes it a long chain.
"""

from dataclasses import dataclass, replace

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Array, Op, Tensor, Trait, producer
from dlcomp.dialects.core.dtypes import INT8, UINT8
from dlcomp.dialects.dlgraph import elementwise as ops
from dlcomp.dialects.dlgraph.movement import Reshape, Slice, Transpose
from dlcomp.passes.graph.quantized_values import constant_value
from dlcomp.passes.infra.matching import unrepeated
from dlcomp.passes.infra.registry import register_pass
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.target.cpu import find_target

_LOOKUP_COST = {32: 60, 64: 25}
"""By a vector's bytes, in simple instructions. Narrower ones have no permutation to do it with."""
_COSTS = {
    ops.Saturate: 3,
    ops.Div: 6,
    ops.Exp: 12,
    ops.Tanh: 15,
    ops.Log: 20,
    ops.Erf: 25,
    ops.Pow: 40,
}
_MOST_OPS = 200
_BYTES = INT8, UINT8

tables = Patterns("dlgraph")


@register_pass("use-lookup-tables")
def use_lookup_tables(root: ir.Operation, *, target: str = "host") -> None:
    """Tabulates costly elementwise functions from bytes to bytes."""
    if not (cpu := find_target(target)).device and cpu.vector_bytes in _LOOKUP_COST:
        tables.apply(root, _LOOKUP_COST[cpu.vector_bytes])


@dataclass(frozen=True)
class _Function:
    source: Tensor | None
    """None for a constant."""
    values: Array
    """For each byte of the source."""
    steps: frozenset[Tensor] = frozenset()


class _Search:
    def __init__(self) -> None:
        self.found: dict[Tensor, _Function | None] = {}

    def function(self, x: Tensor) -> _Function | None:
        """Of the earliest 8-bit tensor that alone decides `x`."""
        if x not in self.found:
            self.found[x] = None
            self.found[x] = _constant(x) or self._derived(x) or _identity(x)
        return self.found[x]

    def _derived(self, x: Tensor) -> _Function | None:
        op = producer(x, Op) if len(self.found) < _MOST_OPS else None
        if isinstance(op, Reshape | Transpose | Slice) and x.dtype not in _BYTES:
            inner = self.function(op.input)
            if inner is None or (codes := inner.source) is None:
                return inner
            return replace(inner, source=op.mapped(lambda _: codes).build())
        if not (op and op.has(Trait.ELEMENTWISE) and op.has(Trait.PURE)):
            return None
        operands: list[_Function] = []
        for tensor in reversed(op.inputs):  # The last is most often the one that rules it out.
            if (operand := self.function(tensor)) is None:
                return None
            operands.insert(0, operand)
        if len(sources := {each.source for each in operands if each.source}) != 1:
            return None
        with np.errstate(all="ignore"):
            values = op.evaluate(*(each.values for each in operands))
        steps = frozenset([x]).union(*(each.steps for each in operands))
        return _Function(sources.pop(), values, steps)


def _constant(x: Tensor) -> _Function | None:
    small = unrepeated(x)
    value = constant_value(small) if all(size == 1 for size in small.shape) else None
    return None if value is None else _Function(None, np.repeat(value, ops.Lookup.ENTRIES))


def _identity(x: Tensor) -> _Function | None:
    codes = np.arange(ops.Lookup.ENTRIES, dtype=UINT8)
    return _Function(x, codes.view(x.dtype)) if x.dtype in _BYTES else None


@tables.pattern
def tabulate(op: ops.Cast | ops.Saturate, lookup_cost: int) -> Tensor | None:
    function = _Search().function(op.result) if op.dtype in _BYTES else None
    if function is None or function.source is None:
        return None
    costs = {**_COSTS, ops.Lookup: lookup_cost}
    if sum(costs.get(type(producer(x, Op)), 1) for x in function.steps) <= lookup_cost:
        return None
    return ops.Lookup(function.source, tuple(function.values.tolist()), op.dtype).build()
