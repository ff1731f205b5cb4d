"""Cuts SSA into statements that hand values to each other through memory alone."""

from collections.abc import Container, Sequence

from mlir import ir
from mlir.dialects import memref

from dlcomp.dialects.core import OpDict, OpSet, positions, walk
from dlcomp.dialects.core.locations import LocatedError
from dlcomp.dialects.dlgraph.scripts import Report
from dlcomp.lowering.emit import ALLOCATIONS
from dlcomp.lowering.script.variables import new_variable
from dlcomp.passes.infra.effects import is_pure


def with_nested(operation: ir.Operation, *names: str) -> list[ir.Operation]:
    return [operation] * (not names or operation.name in names) + walk.nested(operation, *names)


def buffer_of(access: ir.Operation) -> ir.Value:
    return access.operands[access.name == "memref.store"]


def buffers(operation: ir.Operation, kind: str) -> set[ir.Value]:
    """Those that it loads from, or stores to."""
    return set(map(buffer_of, with_nested(operation, f"memref.{kind}")))


def is_statement(operation: ir.Operation) -> bool:
    """Else it is a part of those that use its results."""
    has_effect = with_nested(operation, "memref.store", Report.name)
    return bool(has_effect) and not any(map(walk.is_used, operation.results))


def parts_of(statement: ir.Operation, defined: Container[ir.Value]) -> list[ir.Operation]:
    """The ops that give its operands, as far as these are `defined`, and then `statement`."""
    found = OpSet()

    def visit(operation: ir.Operation) -> None:
        for value in (*operation.operands, *walk.captures(operation)):
            source = walk.defining(value) if value in defined else None
            if source is not None and source not in found and source.name not in ALLOCATIONS:
                visit(source)
        found.add(operation)

    visit(statement)
    return list(found)


def hoist_invariants(operations: Sequence[ir.Operation]) -> list[ir.Operation]:
    """Moves in front of `operations` what is the same throughout them. Gives those that stay."""
    defined = {value for each in operations for value in walk.values_within(each)}
    written = {buffer for each in operations for buffer in buffers(each, "store")}
    staying: list[ir.Operation] = []
    for outer in operations:
        for operation in with_nested(outer):
            is_constant_load = operation == outer and outer.name == "memref.load"
            is_constant_load = is_constant_load and buffer_of(outer) not in written
            if (is_pure(operation) or is_constant_load) and defined.isdisjoint(operation.operands):
                defined -= set(operation.results)
                if staying:
                    operation.move_before(staying[0])
            elif operation == outer:
                staying.append(outer)
    return staying


def reads_memory(
    value: ir.Value, defined: frozenset[ir.Value], known: dict[ir.Value, bool]
) -> bool:
    """Whether it matters when `value` is computed. Any other can be computed again anywhere."""
    if value not in known:
        source = walk.defining(value)
        if source is None or value not in defined or source.name in ALLOCATIONS:
            known[value] = False
        else:
            operands = (reads_memory(x, defined, known) for x in source.operands)
            known[value] = not is_pure(source) or any(operands)
    return known[value]


def separate(
    operations: Sequence[ir.Operation], defined: frozenset[ir.Value], structure: OpSet
) -> list[ir.Operation]:
    """Puts in a variable each value that is needed later than it can be computed, or twice.

    `structure` has the ops whose blocks hold further statements. Gives the ops that there are now.
    """
    known: dict[ir.Value, bool] = {}
    timely = [x for x in operations if any(reads_memory(y, defined, known) for y in x.results)]
    position = positions(operations)
    stores = [buffers(operation, "store") for operation in operations]
    owners = OpDict[ir.Operation]()
    before, after = (OpDict[list[ir.Operation]]((x, []) for x in operations) for _ in range(2))
    for operation in reversed(timely):
        used = [result for result in operation.results if walk.is_used(result)]
        if used and stores[position[operation]]:
            raise LocatedError(
                operation.location, "to be scheduled, this must keep its variables in memory"
            )
        users = (walk.ancestor_in(operation.block, x) for y in used for x in walk.users(y))
        owner, *others = OpSet(owners.get(user, user) for user in users) or [operation]
        between = stores[position[operation] : position[owner]]
        is_stale = any(not buffers(operation, "load").isdisjoint(x) for x in between)
        if others or owner in structure or is_stale:
            owner = operation
            for result in used:
                after[operation] += _through_variable(result, position, before)
        owners[operation] = owner
    return [x for each in operations for x in (*before[each], each, *after[each])]


def _through_variable(
    value: ir.Value, siblings: OpDict[int], before: OpDict[list[ir.Operation]]
) -> list[ir.Operation]:
    uses = [(use.owner.operation, use.operand_number) for use in value.uses]
    with ir.InsertionPoint.after(value.owner.operation), value.location:
        variable = new_variable(value.type)
        store = memref.StoreOp(value, variable, []).operation
    for user, number in uses:
        with ir.InsertionPoint(user), user.location:
            user.operands[number] = load = memref.load(variable, [])
        if user in siblings:
            before[user].append(load.owner.operation)
    return [variable.owner.operation, store]
