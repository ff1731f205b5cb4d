"""Ends a script at an assertion that fails. It has reported the fault just before."""

from mlir import ir
from mlir.dialects import cf

from dlcomp.dialects.core import functions, walk
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass


@register_pass("return-on-assert")
def return_on_assert(root: ir.Operation) -> None:
    """Makes each cf.assert a branch to a return, where upstream's lowering would abort."""
    for function in functions.definitions(root):
        if not (assertions := walk.nested(function, "cf.assert")):
            continue
        leave = walk.blocks(function)[-1].create_after()
        ir.Operation.create("func.return", ip=ir.InsertionPoint(leave))
        # From the back, so that each op moves once.
        for assertion in reversed(assertions):
            block = assertion.block
            rest, operations = block.create_after(), walk.operations(block)
            for operation in operations[operations.index(assertion) + 1 :]:
                rest.append(operation)
            with ir.InsertionPoint(block), assertion.location:
                cf.cond_br(assertion.operands[0], [], [], rest, leave)
            erase(assertion)
