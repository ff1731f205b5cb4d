"""Recursion as a loop over a stack, which every later stage and back end knows how to run.

    r = call f(x)    =>    push x;  while depth > 0:  run the segment `label`;  store what it leaves

Each variable of a frame is a tensor with one row for each depth. An outer loop makes them longer.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from mlir import ir

from dlcomp.dialects.core import DYNAMIC, Tensor, current_context, dtypes, functions
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.dlgraph.movement import Gather, retype
from dlcomp.dialects.symbolic import Size, SizeWriter, sizes
from dlcomp.errors import require
from dlcomp.passes.graph.segments import RETURN_ADDRESS, Segment, Segments, Variable, is_constant
from dlcomp.passes.infra.rewrite import copy_op

MOST_DEPTH = 10_000
_FIRST_ROWS = 8
_NOWHERE = -2 * MOST_DEPTH
"""Added to the depth, it gives a row that a scatter skips."""


def run_on_stack(call: ir.Operation, callees: Mapping[str, ir.Operation]) -> list[ir.Value]:
    """Builds what `call` gives, without any call of `callees`."""
    return _Machine(Segments(call, callees)).run(call)


class _Slot:
    """The stack of one variable. If its shape varies, there is one of sizes and one of elements."""

    def __init__(self, to: ir.Type) -> None:
        self.type, self.is_tensor = to, isinstance(to, ir.RankedTensorType)
        require(self.is_tensor or str(to) in ("index", "i1"), f"recursion cannot keep a {to}")
        self.shape = list(to.shape) if self.is_tensor else []
        self.dtype = dtypes.from_mlir(to.element_type) if self.is_tensor else INT64
        self.varies = DYNAMIC in self.shape

    def stored(self, value: ir.Value | int | None) -> Tensor:
        """Any value of the type, for None."""
        if value is None:
            x = build.full([0 if n == DYNAMIC else n for n in self.shape], 0, self.dtype)
            return retype(x, self.type) if self.is_tensor else x
        if isinstance(value, int):
            return build.scalar(value, INT64)
        analysis = current_context().analysis
        return Tensor(value) if self.is_tensor else build.scalar(analysis.size(value), INT64)

    def rows(self, x: Tensor, width: Size) -> list[Tensor]:
        """One for each stack. Elements past `width` are lost."""
        if not self.varies:
            return [x]
        flat = build.reshape(x, [count := sizes.product(x.shape)])
        padded = build.pad(flat, [0], [sizes.maximum(width - count, 0)])
        return [
            build.from_sizes(x.shape),
            build.reshape(build.narrow(padded, 0, 0, width), [width]),
        ]

    def read(self, stacks: Sequence[Tensor], depth: Tensor) -> ir.Value:
        *extents, x = (Gather(stack, depth, 0).build() for stack in stacks)
        if self.varies:
            found = zip(self.shape, build.to_sizes(extents[0]))
            shape = [size if stated == DYNAMIC else stated for stated, size in found]
            x = build.reshape(build.narrow(x, 0, 0, sizes.product(shape)), shape)
        if self.is_tensor:
            return retype(x, self.type).value
        writer = SizeWriter()
        return (writer.condition if str(self.type) == "i1" else writer.write)(build.item(x))


Stacks = dict[Variable, list[Tensor]]


class _Machine:
    """Its state is the label, the depth, how wide a row of elements has to be, and the stacks."""

    def __init__(self, segments: Segments) -> None:
        self.segments = segments
        self.slots: dict[Variable, _Slot] = {RETURN_ADDRESS: _Slot(ir.IndexType.get())}
        for segment in segments.all:
            for variable, value in (segment.kept | segment.passed).items():
                if not isinstance(value, int):
                    self.slots[variable] = _Slot(value.type)

    def run(self, call: ir.Operation) -> list[ir.Value]:
        given: dict[Variable, ir.Value] = dict(zip(self.segments.parameters(call), call.operands))
        given = {x: y for x, y in given.items() if x not in self.segments.invariants}
        self.slots |= {x: _Slot(y.type) for x, y in given.items()}
        values = {x: slot.stored(given.get(x)) for x, slot in self.slots.items()}
        width = self._widest(values)
        stacks = [
            build.pad(
                build.unsqueeze(row, [0]), [1, *[0] * row.rank], [_FIRST_ROWS, *[0] * row.rank]
            )
            for variable, slot in self.slots.items()
            for row in slot.rows(values[variable], width)
        ]
        first = [*(build.scalar(x, INT64) for x in (0, 1, width)), *stacks]
        last = control.while_loop(lambda state: build.less(0, state[1]), self._until_full, first)
        name, zero, named = functions.callee_of(call), build.scalar(0, INT64), self._named(last[3:])
        return [self.slots[name, n].read(named[name, n], zero) for n in range(len(call.results))]

    def _named(self, stacks: Sequence[Tensor]) -> Stacks:
        rest = iter(stacks)
        return {x: [next(rest) for _ in range(1 + y.varies)] for x, y in self.slots.items()}

    def _widest(self, values: Mapping[Variable, Tensor]) -> Size:
        width: Size = 1
        for x in (values[variable] for variable, slot in self.slots.items() if slot.varies):
            width = build.shortened(sizes.maximum(width, sizes.product(x.shape)))
        return width

    def _until_full(self, state: list[Tensor]) -> list[Tensor]:
        depth, width = build.item(state[1]), build.item(state[2])
        message = f"the recursion goes deeper than {MOST_DEPTH} calls"
        build.check(sizes.less_equal(depth, MOST_DEPTH), message)
        count = sizes.maximum(state[3].shape[0], sizes.minimum(2 * depth, MOST_DEPTH) + 2)
        stacks = []
        for variable, own in self._named(state[3:]).items():
            for x in own:
                is_elements = self.slots[variable].varies and x is own[-1]
                shape = [count, *([width] if is_elements else x.shape[1:])]
                more = [new - old for new, old in zip(shape, x.shape)]
                stacks.append(build.reshape(build.pad(x, [0] * x.rank, more), shape))

        def has_room(now: list[Tensor]) -> Tensor:
            is_within = build.bitwise_and(build.less(0, now[1]), build.less(now[1], count - 1))
            return build.bitwise_and(is_within, build.less_equal(now[2], width))

        def step(now: list[Tensor]) -> list[Tensor]:
            restated = [build.reshape(x, y.shape) for x, y in zip(now[3:], stacks)]
            return self._step(now[0], now[1], width, self._named(restated))

        return control.while_loop(has_room, step, [*state[:3], *stacks])

    def _step(self, label: Tensor, depth: Tensor, width: Size, stacks: Stacks) -> list[Tensor]:
        """The stacks are written outside the branches, where that can be done in place.

        If a value is too wide, nothing is stored, and the segment runs again when there is room.
        """
        following, *left = self._switch(build.item(label), self.segments.all, depth, stacks)
        values = dict(zip(self.slots, left, strict=True))
        fits = build.scalar(sizes.less_equal(needed := self._widest(values), width), dtypes.BOOL)
        table = [
            [x.step, *(0 if y in x.kept else x.step if y in x.passed else _NOWHERE for y in values)]
            for x in self.segments.all
        ]
        offsets = Gather(build.constant(np.array(table, INT64)), label, 0).build()
        places = build.select(fits, depth + offsets, -1)
        written = [
            build.scatter(stack, build.narrow(places, 0, n, 1), build.unsqueeze(row, [0]))
            for n, (variable, slot) in enumerate(self.slots.items(), 1)
            for stack, row in zip(stacks[variable], slot.rows(values[variable], width))
        ]
        deeper = build.reshape(build.narrow(places, 0, 0, 1), ())
        return [
            build.select(fits, following, label),
            build.select(fits, deeper, depth),
            build.scalar(sizes.maximum(needed, width), INT64),
            *written,
        ]

    def _switch(
        self, label: Size, among: Sequence[Segment], depth: Tensor, stacks: Stacks
    ) -> list[Tensor]:
        if len(among) == 1:
            return self._run(among[0], depth, stacks)
        half = len(among) // 2
        return control.cond(
            sizes.less_equal(among[half].number, label),
            lambda: self._switch(label, among[half:], depth, stacks),
            lambda: self._switch(label, among[:half], depth, stacks),
        )

    def _run(self, segment: Segment, depth: Tensor, stacks: Stacks) -> list[Tensor]:
        """Gives the next label, and a value for each slot."""

        def read(variable: Variable) -> ir.Value:
            return self.slots[variable].read(stacks[variable], depth)

        copies, own = {x: read(y) for x, y in segment.received.items()}, set(segment.defines())
        for value in (x for x in segment.reads() if x not in own):
            if is_constant(value):
                copy_op(value.owner.operation, copies)
            else:
                outside = self.segments.invariants.get(value)
                copies[value] = read(value) if outside is None else outside
        for operation in segment.operations:
            with located(operation.location):
                copy_op(operation, copies)
        size = current_context().analysis.size
        if segment.condition is not None:
            following = sizes.select(size(copies[segment.condition]), *segment.successors)
        else:
            following = segment.successors[0] if segment.successors else size(read(RETURN_ADDRESS))
        left = {x: copies.get(y, y) for x, y in (segment.kept | segment.passed).items()}
        stored = (slot.stored(left.get(variable)) for variable, slot in self.slots.items())
        return [build.scalar(following, INT64), *stored]
