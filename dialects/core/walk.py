"""Walking the IR. Every walk is over a snapshot, so the IR may change meanwhile."""

from collections.abc import Iterator
from contextvars import ContextVar

from mlir import ir, rewrite

from dlcomp.dialects.core.bindings import first_use, next_use

_found: ContextVar[list[ir.Operation]] = ContextVar("found")
_NO_MATCH = True


def operations(block: ir.Block) -> list[ir.Operation]:
    return [operation.operation for operation in block.operations]


def blocks(operation: ir.Operation) -> list[ir.Block]:
    # By index, since the bindings' iterators end by throwing a C++ exception, which is slow.
    regions = operation.regions
    lists = [regions[number].blocks for number in range(len(regions))]
    return [each[number] for each in lists for number in range(len(each))]


def body(operation: ir.Operation) -> ir.Block:
    return operation.regions[0].blocks[0]


def terminator(block: ir.Block) -> ir.Operation:
    return block.operations[len(block.operations) - 1].operation


def nested(root: ir.Operation, *names: str) -> list[ir.Operation]:
    """The ops inside `root`, each before its own nested ones.

    With `names`, only those, and none in a block that nothing jumps to.
    """
    found: list[ir.Operation] = []
    if names:
        # Patterns that never match find them, so that the other ops cost no step of Python.
        patterns, token = rewrite.RewritePatternSet(root.context), _found.set(found)
        for name in set(names):
            patterns.add(name, _note)
        rewrite.walk_and_apply_patterns(root, patterns.freeze())
        _found.reset(token)
        return found
    advance = ir.WalkResult.ADVANCE

    def visit(operation: ir.Operation) -> ir.WalkResult:
        found.append(operation)
        return advance

    root.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found[1:]


def _note(match: ir.OpView, _: rewrite.PatternRewriter) -> bool:
    """Not a closure, since the bindings never release a pattern's function."""
    operation, place = match.operation, len(found := _found.get())
    if len(operation.regions) > 0:  # It is visited after the ops inside it.
        while place and operation in ancestors(found[place - 1]):
            place -= 1
    found.insert(place, operation)
    return _NO_MATCH


def nested_blocks(root: ir.Operation) -> list[ir.Block]:
    return _blocks_of([root, *nested(root)])


def _blocks_of(owners: list[ir.Operation]) -> list[ir.Block]:
    return [block for owner in owners if len(owner.regions) > 0 for block in blocks(owner)]


def defining(value: ir.Value) -> ir.Operation | None:
    owner = value.owner
    return None if isinstance(owner, ir.Block) else owner.operation


def is_parameter(value: ir.Value) -> bool:
    """Whether it is an argument of a function."""
    return isinstance(owner := value.owner, ir.Block) and owner.owner.operation.name == "func.func"


def users(value: ir.Value) -> list[ir.Operation]:
    """One entry for each use, so an op that takes `value` twice is listed twice."""
    return [use.owner.operation for use in value.uses]


def is_used(value: ir.Value) -> bool:
    return first_use(value) is not None


def is_used_once(value: ir.Value) -> bool:
    return (first := first_use(value)) is not None and next_use(first) is None


def ancestors(operation: ir.Operation) -> Iterator[ir.Operation]:
    """`operation`, then the ops around it."""
    current: ir.Operation | None = operation
    while current is not None:
        yield current
        current = current.parent


def ancestor_in(block: ir.Block, operation: ir.Operation) -> ir.Operation:
    """The op of `block` that is `operation` or holds it. There must be one."""
    return next(x for x in ancestors(operation) if x.block == block)


def captures(operation: ir.Operation) -> list[ir.Value]:
    """The values from outside that the regions of `operation` use, in order of first use."""
    inside = nested(operation)
    defined = {result for inner in inside for result in inner.results}
    defined.update(value for block in _blocks_of([operation, *inside]) for value in block.arguments)
    return list(dict.fromkeys(v for inner in inside for v in inner.operands if v not in defined))


def reads(operation: ir.Operation) -> list[ir.Value]:
    """Its operands, and then what its regions capture."""
    return [*operation.operands, *(captures(operation) if len(operation.regions) > 0 else ())]


def values_within(operation: ir.Operation) -> list[ir.Value]:
    """Every value that goes when `operation` is erased."""
    if len(operation.regions) == 0:
        return list(operation.results)
    every = [operation, *nested(operation)]
    results = [result for each in every for result in each.results]
    return results + [value for block in _blocks_of(every) for value in block.arguments]
