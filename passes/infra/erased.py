"""Keeps the ops that a plugin's pass erases until it ends, so that no handle it holds can dangle.

The bindings invalidate only the one handle that `erase` is called on. Any other handle to that op,
or to one inside it, points to freed memory.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.errors import CompilerFault


class Graveyard:
    def __init__(self) -> None:
        self.holder = ir.Operation.create("scf.execute_region", regions=1, ip=False)
        self.block = self.holder.regions[0].blocks.append()
        self.end = ir.Operation.create("scf.yield", ip=ir.InsertionPoint(self.block))

    def bury(self, operation: ir.Operation) -> None:
        """It stops using values from outside, which may then be erased too."""
        own = set(walk.values_within(operation))
        for each in (operation, *walk.nested(operation)):
            for number, operand in enumerate(list(each.operands)):
                if operand not in own:
                    each.operands[number] = self.block.add_argument(operand.type, each.location)
        operation.move_before(self.end)

    def holds(self, operation: ir.Operation) -> bool:
        return self.holder in walk.ancestors(operation)


graveyard: ContextVar[Graveyard | None] = ContextVar("graveyard", default=None)


def is_erased(operation: ir.Operation) -> bool:
    return (current := graveyard.get()) is not None and current.holds(operation)


@contextmanager
def keeping_erased_ops(root: ir.Operation) -> Iterator[None]:
    token = graveyard.set(current := Graveyard())
    try:
        yield
    finally:
        graveyard.reset(token)
        users = (user for x in walk.values_within(current.holder) for user in walk.users(x))
        if survivor := next((user for user in users if not current.holds(user)), None):
            walk.body(root).append(current.holder)  # Freeing a value that is used would abort.
            raise CompilerFault(f"a {survivor.name} uses a value of an op that was erased")
