"""Leaves each state's next value in the caller's buffer."""

from mlir import ir

from dlcomp.dialects.attributes import STATE
from dlcomp.dialects.core import functions, walk
from dlcomp.lowering.memory import views
from dlcomp.lowering.memory.in_place import take_over
from dlcomp.lowering.memory.liveness import Buffer, Liveness
from dlcomp.passes.graph.state import states_of
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass


@register_pass("write-back-state")
def write_back_state(root: ir.Operation) -> None:
    """Drops the results that replace state. One that cannot be computed in place is copied."""
    for host in functions.hosts(root):
        if states := dict(states_of(host)):
            _write_back(host, states)
            views.remove_unused(host)


def _write_back(host: ir.Operation, states: dict[int, int]) -> None:
    arguments, end = list(walk.body(host).arguments), walk.terminator(walk.body(host))
    liveness, misplaced, needless = Liveness(host), {}, list[ir.Operation]()
    for number, result in states.items():
        state, new = liveness.parts[arguments[number]][0], liveness.sole_part(end.operands[result])
        if new != state and not (
            new and new.is_whole and _move(new.buffer, state.buffer, liveness, needless)
        ):
            misplaced[number] = result
    with ir.InsertionPoint(end), end.location:
        # A result may lie in a state that is about to be overwritten.
        overwritten = {liveness.parts[arguments[number]][0].buffer for number in misplaced}
        results = [
            views.clone(x) if overwritten & {part.buffer for part in liveness.parts[x]} else x
            for x in end.operands
        ]
        for number, result in misplaced.items():
            views.copy(results[result], arguments[number])
    kept = [number for number in range(len(results)) if number not in states.values()]
    outputs = [functions.port_attributes(host, "res", number) for number in kept]
    inputs = [functions.port_attributes(host, "arg", number) for number in range(len(arguments))]
    for number in states:
        inputs[number][STATE] = ir.UnitAttr.get()
    for operation in (*needless, end):
        erase(operation)
    functions.finish(host, [results[number] for number in kept])
    functions.set_port_attributes(host, "res", outputs)
    functions.set_port_attributes(host, "arg", inputs)


def _move(new: Buffer, state: Buffer, liveness: Liveness, needless: list[ir.Operation]) -> bool:
    """Computes `new` in `state`, if that is dead by then, or dies in an op that allows it."""
    first = min(new.uses, key=lambda use: use.time).operation
    if liveness.fresh_at(new.value, first) is not new or state.last > new.first:
        return False
    if first.name == "memref.copy" and all(
        (part := liveness.sole_part(x)) and part.is_whole and part.buffer is side
        for x, side in zip(first.operands, (state, new))
    ):
        take_over(new, state.value, first, liveness)
        needless.append(first)
        return True
    callee = liveness.callees.of(first)
    for number, operand in enumerate(first.operands):
        parts = [x for x in liveness.parts.get(operand, ()) if x.buffer is state]
        if parts and not (
            callee and all(x.is_whole for x in parts) and callee.may_overwrite(number)
        ):
            return False
    take_over(new, state.value, first, liveness)
    return True
