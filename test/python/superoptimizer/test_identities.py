"""The graph optimiser's integer identities hold by the prover."""

from itertools import product

import numpy as np
import pytest
from blocks import read_block
from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.declare import view
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph import elementwise as ops
from dlcomp.dialects.dlgraph.host import Literal
from dlcomp.dialects.dlgraph.movement import Broadcast
from dlcomp.lowering.to_linalg import scalars
from dlcomp.passes.graph.algebra import algebra
from dlcomp.passes.infra.rewrite import Patterns
from dlcomp.superoptimizer.ir.prover import prove
from native import trace


def as_snippet(module):
    """A graph of elementwise ops on scalars, as it is lowered."""
    graph = walk.body(functions.entry(module.operation))
    with module.context, ir.Location.unknown(), ir.InsertionPoint(ir.Module.create().body):
        types = [scalars.register_type(build.Tensor(x).dtype) for x in graph.arguments]
        block = walk.body(functions.create("f", types))
        values, (*operations, end) = (
            dict(zip(graph.arguments, block.arguments)),
            walk.operations(graph),
        )
        with ir.InsertionPoint(block):
            for op in map(view, operations):
                given = [values[x.value] for x in op.inputs]
                if isinstance(op, Literal):
                    values[op.result.value] = scalars.literal(op.evaluate())
                elif isinstance(op, Broadcast):
                    values[op.result.value] = given[0]
                else:
                    values[op.result.value] = scalars.apply(op, *given)
        return read_block(block, [values[x] for x in end.operands])


def expressions(x, y, c):
    """Each integer op on inputs and small constants, and on what another makes of them."""
    binary = [ops.Add, ops.Sub, ops.Mul, ops.Div, ops.Max, ops.Min, ops.And, ops.Or, ops.Xor]
    unary = [ops.Abs, *[ops.Neg] * (x.dtype.kind == "i")]
    inner = [x, y, *(build.constant(n, x.dtype) for n in (0, 1)), *(op(y).build() for op in unary)]
    found = [op(a).build() for op in unary for a in inner]
    found += [op(*pair).build() for op in binary for a in inner for pair in ((x, a), (a, x))]
    found += [op(op(x, y).build(), a).build() for op in binary for a in (x, y)]
    for middle, last in product((np.int8, np.uint8, np.int32, np.uint32, x.dtype), repeat=2):
        found.append(ops.Cast(ops.Cast(x, np.dtype(middle)).build(), np.dtype(last)).build())
    true = build.constant(True, np.dtype(bool))
    tests = [c, true, ops.Xor(c, true).build()]
    return found + [ops.Select(test, x, other).build() for test in tests for other in (x, y)]


NOT_OF_INTEGER_ELEMENTS = {
    "result_without_elements",
    "reduce_over_nothing",
    "reduce_over_unit_axes",
    "reduce_over_stack",
    "drop_unit_window",
    "merge_reductions",
    "merge_extremes",
    "compute_before_broadcast",
    "small_power",
    "divide_by_multiplying",
}


@pytest.mark.parametrize("dtype", [np.int16, np.uint64])
def test_every_integer_identity_of_the_graph_is_proved(dtype):
    examples, fired = [np.zeros((), x) for x in (dtype, dtype, bool)], set()
    before = as_snippet(trace(expressions, examples))
    for rule in algebra._rules:
        if (pattern := rule.pattern).__name__ in NOT_OF_INTEGER_ELEMENTS:
            continue
        alone, module = Patterns("dlgraph"), trace(expressions, examples)
        alone._rules.append(rule)
        with module.context, ir.Location.unknown():
            alone.apply(module.operation)
        if (after := as_snippet(module)) != before:
            fired.add(pattern.__name__)
            assert prove(before, after, 60).holds, pattern.__name__
    signed_only = {"drop_double_negation", "add_negated", "drop_sign_under_abs"}
    idle = {x.pattern.__name__ for x in algebra._rules} - fired - NOT_OF_INTEGER_ELEMENTS
    assert idle <= {"drop_same_cast", "merge_casts"} | (
        signed_only if dtype == np.uint64 else set()
    )
