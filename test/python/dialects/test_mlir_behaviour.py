"""What MLIR itself does in the cases where docs/internals/mlir-traps.md corrects a belief."""

import gc
import weakref

import pytest
from mlir import ir, rewrite
from mlir.dialects import arith, scf

import dlcomp
from dlcomp.dialects.core import walk
from onnx_text import parse

THREE_USES = """func.func @f(%a: f32, %b: f32) -> f32 {
  %0 = math.fma %a, %a, %a : f32
  return %0 : f32
}"""

NESTED = """func.func @f(%a: f32) -> f32 {
  %0 = scf.execute_region -> f32 {
    %1 = arith.negf %a : f32
    scf.yield %1 : f32
  }
  return %0 : f32
}"""


@pytest.fixture(autouse=True)
def context():
    with ir.Context(), ir.Location.unknown():
        yield


def body_of(module):
    return module.body.operations[0].regions[0].blocks[0]


def test_setting_an_operand_changes_one_use_and_replacing_a_value_changes_all():
    module = ir.Module.parse(THREE_USES)
    body = body_of(module)
    (a, b), fma = body.arguments, body.operations[0]
    before = list(fma.operands)
    fma.operands[0] = b
    assert (list(fma.operands), before) == ([b, a, a], [a, a, a])
    a.replace_all_uses_with(b)
    assert list(fma.operands) == [b, b, b]


def constants_in(block):
    return [op.value.value for op in block.operations if isinstance(op, arith.ConstantOp)]


def test_one_insertion_point_keeps_the_order_and_a_new_one_each_time_reverses_it():
    modules = [ir.Module.parse(THREE_USES) for _ in range(2)]
    once, each_time = map(body_of, modules)
    with ir.InsertionPoint.at_block_begin(once):
        for number in range(3):
            arith.constant(ir.IndexType.get(), number)
    for number in range(3):
        with ir.InsertionPoint.at_block_begin(each_time):
            arith.constant(ir.IndexType.get(), number)
    assert (constants_in(once), constants_in(each_time)) == ([0, 1, 2], [2, 1, 0])


def test_the_greedy_driver_meets_the_outer_op_first_and_forgets_what_goes_with_it():
    module, met = ir.Module.parse(NESTED), []

    def replace_by_argument(op, rewriter):
        met.append(op.name)
        rewriter.replace_op(op, [body_of(module).arguments[0]])

    patterns = rewrite.RewritePatternSet()
    patterns.add(scf.ExecuteRegionOp, replace_by_argument)
    patterns.add(arith.NegFOp, replace_by_argument)
    rewrite.apply_patterns_and_fold_greedily(module, patterns.freeze())
    assert met == ["scf.execute_region"]


def test_erasing_invalidates_only_the_handle_that_it_went_through():
    module = ir.Module.parse(THREE_USES)
    body = body_of(module)
    with ir.InsertionPoint.at_block_begin(body):
        handle = arith.ConstantOp(ir.IndexType.get(), 0).operation
    other = walk.operations(body)[0]
    assert other == handle and other is not handle
    handle.erase()
    with pytest.raises(RuntimeError, match="invalidated"):
        _ = handle.name


def test_a_lowered_module_lives_as_long_as_a_handle_into_it():
    model = parse("(float[3] x) => (y) { y = Tanh(x) }")
    tanh = body_of(dlcomp.lower(model)).operations[0]
    weights = weakref.ref(tanh.context.weights)
    gc.collect()
    assert [op.name for op in walk.ancestors(tanh.operation)] == [
        "dlgraph.tanh",
        "func.func",
        "builtin.module",
    ]
    del tanh
    gc.collect()
    assert weights() is None
