"""Cuts functions at their calls of each other, into straight pieces that jump.

It is the first half of a conversion to continuation-passing style: what follows a call is a
segment of its own, whose number the callee is given to return to.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.locations import LocatedError
from dlcomp.passes.infra.effects import is_pure

Variable: TypeAlias = ir.Value | tuple[str, int]
"""A value that one segment leaves for another, or else a function's name and one of its results."""
RETURN_ADDRESS = ("", 0)


@dataclass(eq=False)
class Segment:
    number: int
    operations: list[ir.Operation] = field(default_factory=list)
    received: dict[ir.Value, Variable] = field(default_factory=dict)
    """The results of the call before it."""
    kept: dict[Variable, ir.Value] = field(default_factory=dict)
    """What it stores in its own frame."""
    passed: dict[Variable, ir.Value | int] = field(default_factory=dict)
    """What it stores in the frame that it goes to."""
    step: int = 0
    """1 for a call, and -1 for a return."""
    condition: ir.Value | None = None
    successors: Sequence[int] = ()
    """One, or two for a `condition`, or none for a return."""

    def reads(self) -> list[ir.Value]:
        inside = (x for each in self.operations for x in walk.reads(each))
        given = (*inside, *self.kept.values(), *self.passed.values(), self.condition)
        return [x for x in dict.fromkeys(given) if isinstance(x, ir.Value)]

    def defines(self) -> list[ir.Value]:
        return [*self.received, *(x for each in self.operations for x in each.results)]


def is_constant(value: ir.Value) -> bool:
    source = walk.defining(value)
    return source is not None and is_pure(source) and len(source.operands) == 0


class Segments:
    """Of what `call` reaches among `callees`. Segment 0 begins the function that it calls."""

    def __init__(self, call: ir.Operation, callees: Mapping[str, ir.Operation]) -> None:
        self.callees = callees
        self.all: list[Segment] = []
        self.calls: list[ir.Operation] = []
        self._firsts: dict[str, Segment] = {}
        self._first_of(functions.callee_of(call))
        self.invariants = self._invariants(call)
        """The parameters that all calls pass on unchanged, with their values outside."""
        shared = {x for each in self.all for x in {*each.reads()}.difference(each.defines())}
        for segment in self.all:
            segment.kept |= {x: x for x in segment.defines() if x in shared and not is_constant(x)}
            segment.passed = {x: y for x, y in segment.passed.items() if x not in self.invariants}

    def parameters(self, call: ir.Operation) -> list[ir.Value]:
        return list(walk.body(self.callees[functions.callee_of(call)]).arguments)

    def _new(self) -> Segment:
        self.all.append(Segment(len(self.all)))
        return self.all[-1]

    def _first_of(self, name: str) -> Segment:
        if name not in self._firsts:
            first = self._firsts[name] = self._new()
            last, results = self._cut(walk.body(self.callees[name]), first)
            last.step, last.passed = -1, {(name, n): x for n, x in enumerate(results)}
        return self._firsts[name]

    def _cut(self, block: ir.Block, segment: Segment) -> tuple[Segment, list[ir.Value]]:
        """Gives the segment that the block ends in, and what it ends with."""
        *body, end = walk.operations(block)
        for operation in body:
            if not any(map(self._is_call, (operation, *walk.nested(operation, "func.call")))):
                segment.operations.append(operation)
            elif cut := {"func.call": self._call, "scf.if": self._if, "scf.while": self._while}.get(
                operation.name
            ):
                cut(operation, segment, segment := self._new())
            else:
                cause = f"a recursive call must not be in {operation.name}"
                raise LocatedError(operation.location, cause, "use scf.while")
        return segment, list(end.operands)

    def _is_call(self, operation: ir.Operation) -> bool:
        return operation.name == "func.call" and functions.callee_of(operation) in self.callees

    def _call(self, call: ir.Operation, before: Segment, after: Segment) -> None:
        self.calls.append(call)
        name = functions.callee_of(call)
        before.step, before.successors = 1, [self._first_of(name).number]
        before.passed = dict(zip(self.parameters(call), call.operands))
        before.passed[RETURN_ADDRESS] = after.number
        after.received = {x: (name, n) for n, x in enumerate(call.results)}

    def _if(self, branch: ir.Operation, before: Segment, after: Segment) -> None:
        sides = {self._new(): block for block in walk.blocks(branch)}
        before.condition = branch.operands[0]
        before.successors = [x.number for x in (*sides, after)][:2]
        for first, block in sides.items():
            _jump(*self._cut(block, first), list(branch.results), after)

    def _while(self, loop: ir.Operation, before: Segment, after: Segment) -> None:
        (test, body), head, turn = walk.blocks(loop), self._new(), self._new()
        _jump(before, list(loop.operands), list(test.arguments), head)
        last, (condition, *state) = self._cut(test, head)
        last.condition, last.successors = condition, [turn.number, after.number]
        last.kept |= dict(zip([*body.arguments, *loop.results], state * 2))
        _jump(*self._cut(body, turn), list(test.arguments), head)

    def _invariants(self, outer: ir.Operation) -> dict[Variable, ir.Value]:
        pairs = [pair for x in self.calls for pair in zip(self.parameters(x), x.operands)]
        origins = {parameter: set[ir.Value]() for parameter, _ in pairs}
        origins |= {x: {y} for x, y in zip(self.parameters(outer), outer.operands)}
        while more := [(x, y) for x, y in pairs if not origins.get(y, {y}) <= origins[x]]:
            for parameter, operand in more:
                origins[parameter] |= origins.get(operand, {operand})
        given = {*outer.operands}
        return {x: min(y) for x, y in origins.items() if len(y) == 1 and y <= given}


def _jump(segment: Segment, values: list[ir.Value], targets: list[ir.Value], to: Segment) -> None:
    segment.kept |= dict(zip(targets, values, strict=True))
    segment.successors = [to.number]
