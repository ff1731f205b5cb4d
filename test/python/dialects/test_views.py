"""Views are shared among patterns, and must follow every change of the IR."""

import numpy as np
import pytest
from mlir import ir

from dlcomp.dialects.core import current_context, producer, view, walk
from dlcomp.dialects.core.context import new_module
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.dlgraph.elementwise import Neg
from dlcomp.passes.infra.effects import erase


@pytest.fixture(autouse=True)
def sharing():
    with new_module(), current_context().analysis.views.opened():
        yield


def ones(*shape):
    return build.constant(np.ones(shape, np.float32))


def test_a_view_is_shared_until_an_attribute_or_an_operand_changes():
    operation = Softmax(ones(2, 3), 0).create()
    assert view(operation) is view(operation)
    operation.attributes["axis"] = integer(1)
    assert view(operation).axis == 1
    operation.operands[0] = (other := ones(2, 3)).value
    assert view(operation).input == other


def test_an_operand_at_the_address_of_an_erased_one_is_read_anew():
    negated, spare = Neg(ones(1)).build(), ones(1)
    reader = walk.defining(negated.value)
    assert producer(negated, Neg).input.shape == (1,)
    for size in range(2, 2000):  # The allocator decides when an address is used again.
        address = hash(old := reader.operands[0])
        reader.operands[0] = spare.value
        erase(walk.defining(old))
        reader.operands[0] = ones(size).value
        assert producer(negated, Neg).input.shape == (size,)
        if hash(reader.operands[0]) == address:
            return
    pytest.fail("no address was used again")


def test_named_ops_come_before_those_inside_them():
    module = ir.Module.parse("""func.func @f(%c: i1) {
      scf.if %c { %0 = arith.constant 0 : i8  scf.if %c { %1 = arith.constant 1 : i8 } }
      %2 = arith.constant 2 : i8
      scf.if %c { }
      return
    }""")
    names, (function,) = ("scf.if", "arith.constant", "func.func"), walk.operations(module.body)
    expected = [x for x in walk.nested(function) if x.name in names]
    assert len(expected) == 6 and walk.nested(function, *names) == expected
