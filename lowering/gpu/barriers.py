"""Puts a barrier wherever one thread of a block might meet what another has touched.

The analysis is of whole buffers, between the statements that all threads reach together. A loop or
a branch that depends on the thread is one such statement, inside which threads keep apart.
"""

from mlir import ir

from dlcomp.dialects.attributes import ONE_STEP
from dlcomp.dialects.core import walk
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.grid import BARRIER
from dlcomp.passes.infra.registry import register_pass

Touched = frozenset[tuple[ir.Value, bool]]
"""Buffers, and whether each is written."""


@register_pass("place-barriers")
def place_barriers(root: ir.Operation) -> None:
    """Puts a barrier between statements of a launch that depend on each other through memory."""
    for launch in walk.nested(root, grid.LAUNCH):
        _Placement(launch).through(walk.body(launch), frozenset())


def _touched(operation: ir.Operation) -> Touched:
    inside = (operation, *walk.nested(operation)) if len(operation.regions) else (operation,)
    found = {(grid.root_of(x), writes) for each in inside for x, writes in grid.accessed(each)}
    return frozenset(x for x in found if not _is_local(x[0]))


def _is_local(buffer: ir.Value) -> bool:
    return (source := walk.defining(buffer)) is not None and source.name == "memref.alloca"


def _conflict(earlier: Touched, later: Touched) -> bool:
    return any((x, True) in earlier or (writes and (x, False) in earlier) for x, writes in later)


class _Placement:
    def __init__(self, launch: ir.Operation) -> None:
        self._varying = _varying_values(launch)

    def through(self, block: ir.Block, pending: Touched) -> Touched:
        """Takes and gives what has been touched since the last barrier."""
        for operation in walk.operations(block):
            touched = _touched(operation)
            if operation.name == BARRIER:
                pending = frozenset()
            elif self._is_uniform(operation) and any(writes for _, writes in touched):
                pending = self._inside(operation, pending)
            elif _conflict(pending, touched):
                ir.Operation.create(
                    BARRIER, loc=operation.location, ip=ir.InsertionPoint(operation)
                )
                pending = touched
            else:
                pending |= touched
        return pending

    def _inside(self, operation: ir.Operation, pending: Touched) -> Touched:
        """Any of its blocks may be skipped, and a loop's follow themselves."""
        blocks = walk.blocks(operation)
        if operation.name == "scf.if":
            ends = [self.through(block, pending) for block in blocks]
            return frozenset().union(*ends, pending if len(blocks) < 2 else ())
        leaving = pending
        for block in blocks * 2:
            pending = self.through(block, pending)
            leaving |= pending
        return leaving

    def _is_uniform(self, operation: ir.Operation) -> bool:
        """Whether all threads go through its blocks alike."""
        match operation.name:
            case "scf.if" | "scf.for":
                return self._varying.isdisjoint(list(operation.operands)[:3])
            case "scf.while":
                return walk.terminator(walk.body(operation)).operands[0] not in self._varying
            case "scf.execute_region":
                return ONE_STEP not in operation.attributes
        return False


def _varying_values(launch: ir.Operation) -> set[ir.Value]:
    """Those that may differ between threads. A load from one address gives all the same."""
    found = [x.result for x in walk.nested(launch, "gpu.thread_id", "memref.alloca")]
    varying = set(found)
    for value in found:
        for use in value.uses:
            user = use.owner.operation
            is_passed_on = user.name in ("scf.yield", "scf.condition")
            owner = user.parent if is_passed_on else user
            arguments = [x for block in walk.blocks(owner) for x in block.arguments]
            if owner.name == "scf.for" and (is_passed_on or use.operand_number >= 3):
                arguments = arguments[1:]  # The counter depends on the bounds alone.
            new = [x for x in (*owner.results, *arguments) if x not in varying]
            varying.update(new)
            found += new
    return varying
