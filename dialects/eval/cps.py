"""Continuation-passing style: each block is a function, and a jump is a call that never returns."""

from collections.abc import Iterator

from mlir import ir
from mlir.passmanager import PassManager

from dlcomp.dialects.core import walk
from dlcomp.dialects.eval.operations import Lines, indented, jumps


def with_continuations(function: ir.Operation) -> str:
    """Lowers its `scf` to blocks first."""
    PassManager.parse("func.func(convert-scf-to-cf)").run(function)
    printer = _Printer(function)
    return "\n".join([*printer.header(), *indented(printer.body())]) + "\n"


class _Printer(Lines):
    """A block takes its arguments, what it needs from earlier blocks, and `k` for the results."""

    def body(self) -> Iterator[str]:
        self.blocks = walk.blocks(self.function)
        self.needed = _needed(self.blocks)
        for number, block in enumerate(self.blocks):
            taken = (*block.arguments, *self.needed[number])
            parameters = [*(f"{self.name(x)}: {str(x.type)!r}" for x in taken), "k"]
            yield from (
                f"def block{number}({', '.join(parameters)}):",
                *indented(self._block(block)),
            )
        start = self._jump(self.blocks[0], list(self.blocks[0].arguments), "halt")
        yield f"return trampoline(({start}))"

    def _jump(self, block: ir.Block, passed: list[ir.Value], then: str = "k") -> str:
        number = self.blocks.index(block)
        return ", ".join([f"block{number}", *map(self.name, (*passed, *self.needed[number])), then])

    def _block(self, block: ir.Block) -> Iterator[str]:
        *operations, end = walk.operations(block)
        yield from map(self.line, operations)
        if end.name == "func.return":
            yield f"return k, {self.listed(end.operands)}".rstrip()
            return
        *taken, otherwise = (f"return {self._jump(*x)}" for x in jumps(end))
        for line in taken:
            yield from (f"if {self.name(end.operands[0])}:", f"    {line}")
        yield otherwise


def _needed(blocks: list[ir.Block]) -> list[list[ir.Value]]:
    """For each block, the values of other blocks that it or a later one uses."""
    bodies = [walk.operations(block) for block in blocks]
    own = [
        {*block.arguments, *(x for op in body for x in op.results)}
        for block, body in zip(blocks, bodies)
    ]
    used = [dict.fromkeys(x for operation in body for x in operation.operands) for body in bodies]
    successors = [[blocks.index(x) for x in body[-1].successors] for body in bodies]
    needed: list[list[ir.Value]] = [[] for _ in blocks]
    while True:
        before = sum(map(len, needed))
        for number in reversed(range(len(blocks))):
            later = dict.fromkeys(x for successor in successors[number] for x in needed[successor])
            needed[number] = [x for x in used[number] | later if x not in own[number]]
        if sum(map(len, needed)) == before:
            return needed
