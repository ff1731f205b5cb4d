"""Runs `dlgraph` and `dltensor` in NumPy. It is the oracle: no compiled model ever calls it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mlir import ir

from dlcomp.dialects import functions, walk
from dlcomp.dialects.declare import view
from dlcomp.dialects.dtypes import Array
from dlcomp.dialects.locations import located
from dlcomp.dialects.size_ir import size_rule
from dlcomp.errors import DlcompError


def interpret(module: ir.Module, inputs: Sequence[Array]) -> list[Array]:
    """The results of the module's entry function."""
    with module.context, np.errstate(all="ignore"):
        entry = functions.entry(module.operation)
        return _Interpreter(module).run_block(walk.body(entry), [np.asarray(x) for x in inputs])


class _Interpreter:
    def __init__(self, module: ir.Module) -> None:
        self.symbols = ir.SymbolTable(module.operation)
        self.values: dict[ir.Value, Any] = {}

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
            result = op.evaluate(*operands[: len(op.inputs)])
            return [] if result is None else [result]
        if rule := size_rule(operation):
            return [rule(*operands)]
        regions = walk.blocks(operation)
        match operation.name:
            case "tensor.dim":
                return [operands[0].shape[operands[1]]]
            case "scf.if":
                return self.run_block(regions[0 if operands[0] else 1], [])
            case "scf.while":
                while True:
                    go_on, *carried = self.run_block(regions[0], operands)
                    if not go_on:
                        return carried
                    operands = self.run_block(regions[1], carried)
            case "func.call":
                callee = self.symbols[ir.FlatSymbolRefAttr(operation.attributes["callee"]).value]
                return self.run_block(walk.body(callee.operation), operands)
        raise DlcompError(f"the interpreter cannot run {operation.name}")
