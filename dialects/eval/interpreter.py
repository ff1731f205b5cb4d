"""Runs `dlgraph` and `dltensor` in NumPy. It is the oracle: no compiled model ever calls it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.dialects.core import dtypes, functions, walk
from dlcomp.dialects.core.declare import Op, each_result, view
from dlcomp.dialects.core.dtypes import Array
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.core.tensor import DYNAMIC, current_context
from dlcomp.dialects.dlgraph import scripts
from dlcomp.dialects.eval.anf import as_python_function
from dlcomp.dialects.eval.support import call_script
from dlcomp.dialects.symbolic.size_ir import size_rule
from dlcomp.errors import DlcompError

Evaluate = Callable[[Op, Sequence[Any]], Any]


def interpret(
    module: ir.Module,
    inputs: Sequence[Array],
    *,
    function: str | None = None,
    evaluate: Evaluate = lambda op, operands: op.evaluate(*operands),
) -> list[Array]:
    """The results of the named function, or else of the module's entry.

    `evaluate` gives the result of each declared op from the arrays that it reads.
    """
    with module.context, np.errstate(all="ignore"):
        interpreter, root = _Interpreter(module, evaluate), module.operation
        entry = interpreter.body_of(function or functions.name_of(functions.entry(root)))
        arrays = [np.asarray(x) for x in inputs]
        _check_inputs(arrays, [argument.type for argument in entry.arguments])
        try:
            return interpreter.run_block(entry, arrays)
        finally:
            current_context().analysis.clear()


def _check_inputs(arrays: Sequence[Array], types: Sequence[ir.Type]) -> None:
    if len(arrays) != len(types):
        raise DlcompError(f"the function takes {len(types)} inputs, not {len(arrays)}")
    for number, (array, wanted) in enumerate(zip(arrays, types, strict=True)):
        if not (
            isinstance(wanted, ir.RankedTensorType)
            and (array.dtype, array.ndim) == (dtypes.from_mlir(wanted.element_type), wanted.rank)
            and all(n in (size, DYNAMIC) for n, size in zip(wanted.shape, array.shape, strict=True))
        ):
            raise DlcompError(f"input {number} must be {wanted}, not {array.dtype}{[*array.shape]}")


class _Interpreter:
    def __init__(self, module: ir.Module, evaluate: Evaluate) -> None:
        self.evaluate = evaluate
        self.functions = {functions.name_of(f): f for f in functions.definitions(module.operation)}
        self.values: dict[ir.Value, Any] = {}

    def body_of(self, name: str) -> ir.Block:
        if name not in self.functions:
            raise DlcompError(f"the module does not define a function @{name}")
        return walk.body(self.functions[name])

    def run_block(self, block: ir.Block, arguments: Sequence[Any]) -> list[Any]:
        """The operands of the block's terminator."""
        self.values.update(zip(block.arguments, arguments, strict=True))
        *body, terminator = walk.operations(block)
        for operation in body:
            with located(operation.location):
                results = self._run(operation, [self.values[x] for x in operation.operands])
            self.values.update(zip(operation.results, results, strict=True))
        return [self.values[operand] for operand in terminator.operands]

    def _run(self, operation: ir.Operation, operands: list[Any]) -> list[Any]:
        if op := view(operation, self.values.__getitem__):
            return each_result(self.evaluate(op, operands[: len(op.inputs)]))
        if rule := size_rule(operation):
            return [rule(*operands)]
        regions = walk.blocks(operation)
        match operation.name:
            case "tensor.dim":
                return [operands[0].shape[operands[1]]]
            case "scf.if":
                taken = operation.regions[0 if operands[0] else 1].blocks
                return self.run_block(taken[0], []) if len(taken) > 0 else []
            case "scf.while":
                while True:
                    go_on, *carried = self.run_block(regions[0], operands)
                    if not go_on:
                        return carried
                    operands = self.run_block(regions[1], carried)
            case "scf.for":
                carried = operands[3:]
                for counter in range(*operands[:3]):
                    carried = self.run_block(regions[0], [counter, *carried])
                return carried
            case "func.call" if scripts.is_call(operation):
                script = as_python_function(self.body_of(scripts.called_by(operation)).owner)
                return call_script(script, scripts.written_by(operation), *operands)
            case "func.call":
                callers, self.values = self.values, {}
                results = self.run_block(self.body_of(functions.callee_of(operation)), operands)
                self.values = callers
                return results
        raise DlcompError(f"the interpreter cannot run {operation.name}")
