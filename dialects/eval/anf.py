"""A-normal form, out of SSA: each step has a name, and a block's arguments are variables."""

from collections.abc import Callable, Iterator
from typing import Any

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.eval.operations import Lines, identifier, indented, jumps, with_prelude


def in_normal_form(function: ir.Operation) -> str:
    printer = _Printer(function)
    return "\n".join([*printer.header(), *indented(printer.body())]) + "\n"


def as_python_function(function: ir.Operation) -> Callable[..., Any]:
    namespace: dict[str, Any] = {}
    exec(with_prelude(in_normal_form(function), None), namespace)
    result: Callable[..., Any] = namespace[identifier(functions.name_of(function))]
    return result


class _Printer(Lines):
    def body(self) -> Iterator[str]:
        self.blocks = walk.blocks(self.function)
        if len(self.blocks) == 1:
            yield from self._block(self.blocks[0])
            return
        yield from ("label = 0", "while True:")
        for number, block in enumerate(self.blocks):
            yield f"    {'elif' if number else 'if'} label == {number}:"
            yield from indented(indented(self._block(block)))

    def _block(self, block: ir.Block, targets: list[ir.Value] | None = None) -> Iterator[str]:
        """What it yields goes to `targets`. Without them, it is one of the function's own."""
        *operations, end = walk.operations(block)
        for operation in operations:
            yield from self._operation(operation)
        if targets is not None:
            yield from self.assignment(targets, list(end.operands)[end.name == "scf.condition" :])
        elif end.name == "func.return":
            yield f"return {self.listed(end.operands)}".rstrip()
        else:
            ways = [
                [*self.assignment(list(x.arguments), y), f"label = {self.blocks.index(x)}"]
                for x, y in jumps(end)
            ]
            if len(ways) == 1:
                yield from ways[0]
            else:
                yield from (
                    f"if {self.name(end.operands[0])}:",
                    *indented(ways[0]),
                    "else:",
                    *indented(ways[1]),
                )

    def _operation(self, operation: ir.Operation) -> Iterator[str]:
        blocks, results, given = (
            walk.blocks(operation),
            list(operation.results),
            list(operation.operands),
        )
        if operation.name == "scf.if":
            yield from (f"if {self.name(given[0])}:", *indented(self._block(blocks[0], results)))
            if blocks[1:] and (otherwise := list(self._block(blocks[1], results))):
                yield from ("else:", *indented(otherwise))
        elif operation.name == "scf.for" and "unsignedCmp" not in operation.attributes:
            counter, *carried = blocks[0].arguments
            self._share_names(results, carried)
            yield from self.assignment(carried, given[3:])
            yield f"for {self.name(counter)} in range({self.listed(given[:3])}):"
            yield from indented(self._block(blocks[0], carried))
        elif operation.name == "scf.while":
            tested, carried = (list(block.arguments) for block in blocks)
            self._share_names(results, carried)
            yield from (*self.assignment(tested, given), "while True:")
            yield from indented(self._block(blocks[0], carried))
            yield from (
                f"    if not {self.name(walk.terminator(blocks[0]).operands[0])}:",
                "        break",
            )
            yield from indented(self._block(blocks[1], tested))
        else:
            yield self.line(operation)

    def _share_names(self, results: list[ir.Value], carried: list[ir.Value]) -> None:
        """When a loop ends, its variables hold its results."""
        self.names.update(zip(results, map(self.name, carried), strict=True))
