"""The order in which a function's ops stand, as numbers."""

from mlir import ir

from dlcomp.dialects.core import OpDict, walk
from dlcomp.dialects.symbolic import Size, sources

LOOPS = ("scf.for", "scf.while")


class Timeline:
    """An op comes before those in its regions. Ops that are made later have no time."""

    def __init__(self, function: ir.Operation) -> None:
        self.start = OpDict([(function, -1)])
        self.end = OpDict[int]()
        """The time of the last op inside each op, or else its own."""
        self.loops = OpDict[tuple[ir.Operation, ...]]()
        """The loops around each op, outermost first."""
        self._number(function, ())

    def _number(self, parent: ir.Operation, loops: tuple[ir.Operation, ...]) -> None:
        for block in walk.blocks(parent):
            for operation in walk.operations(block):
                self.start[operation], self.loops[operation] = len(self.loops), loops
                if len(operation.regions) > 0:
                    inner = (*loops, operation) if operation.name in LOOPS else loops
                    self._number(operation, inner)
                self.end[operation] = len(self.loops) - 1

    def span(self, user: ir.Operation, depth: int) -> ir.Operation:
        """What a use lasts as long as: the outermost loop within `depth` others, or else `user`."""
        return [*self.loops[user][depth:], user][0]

    def birth(self, value: ir.Value) -> int:
        if isinstance(value.owner, ir.Block):
            return self.start[value.owner.owner.operation]
        return self.end[value.owner.operation]

    def is_known(self, size: Size, time: int) -> bool:
        """Whether a size that is used at `time` or after it can be computed before it."""
        return all(isinstance(x, ir.Value) and self.birth(x) < time for x in sources(size))
