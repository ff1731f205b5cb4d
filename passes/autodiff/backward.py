"""Builds the backward pass of ops that are in the IR already."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from mlir import ir

from dlcomp.dialects.attributes import CUSTOM_GRADIENT
from dlcomp.dialects.core import (
    Composite,
    OpT,
    Tensor,
    Trait,
    current_context,
    producer,
    view,
    walk,
)
from dlcomp.dialects.core.containers import OpSet
from dlcomp.dialects.core.declare import each_result
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.dlgraph import build, control, scripts
from dlcomp.dialects.dlgraph.elementwise import Add, Select, Sub
from dlcomp.dialects.dlgraph.host import Draw
from dlcomp.dialects.dlgraph.marks import Watch
from dlcomp.dialects.dlgraph.movement import Gather, Reshape, retype
from dlcomp.dialects.symbolic import sizes
from dlcomp.errors import DlcompError
from dlcomp.passes.autodiff import calls, contractions, custom, movement, pointwise, reductions
from dlcomp.passes.autodiff.flow import Flow, is_float, name_of
from dlcomp.passes.autodiff.movement import reshaped
from dlcomp.passes.autodiff.rules import VJPS, WITHOUT_VJP, Contribution, zeros_like
from dlcomp.passes.infra.rewrite import copy_block

__all__ = [
    "Linearization",
    "contractions",
    "gradients",
    "movement",
    "pointwise",
    "pull_back",
    "reductions",
]  # They register VJPs.

Seeds = Iterable[tuple[Tensor, Tensor]]


def gradients(output: Tensor, sources: Sequence[Tensor]) -> list[Tensor]:
    """Of the sum of `output`. What leads to it must be in the block that is being built."""
    return Linearization([output], sources).pull_back([build.full(output.shape, 1, output.dtype)])


class Linearization:
    """The derivative of some tensors by others, through the ops so far in the current block."""

    def __init__(self, outputs: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
        for tensor in (*outputs, *sources):
            if not is_float(tensor.value):
                raise DlcompError(f"only floats have gradients, not {tensor.type}")
        self.outputs, self.sources, self.operations = outputs, sources, _since(sources)
        Flow(self.operations).check([x.value for x in sources], {x.value for x in outputs})

    def pull_back(self, cotangents: Sequence[Tensor]) -> list[Tensor]:
        return _pull_back(self.operations, zip(self.outputs, cotangents), self.sources)

    def push_forward(self, tangents: Sequence[Tensor]) -> list[Tensor]:
        """The VJP is linear in the cotangents, so its own VJP is the JVP, and leaves it dead."""
        anywhere = [Watch(build.full(x.shape, 1, x.dtype)).build() for x in self.outputs]
        pulled = self.pull_back(anywhere)
        return _pull_back(_since(anywhere), zip(pulled, tangents), anywhere)


def pull_back(function: Callable[[Tensor], Tensor], x: Tensor, cotangent: Tensor) -> Tensor:
    """The VJP of `function` at `x`. What it builds and no VJP reads is left as dead code."""
    source = Tensor(Reshape(x, x.shape).create().result)  # A variable of its own.
    result = function(source)
    seeds = [(result, build.reshape(cotangent, result.shape))]
    return _pull_back(_since([source]), seeds, [source])[0]


def _since(sources: Sequence[Tensor]) -> list[ir.Operation]:
    """Nothing earlier depends on them, and a trace may take many gradients."""
    operations, missing = _so_far(), OpSet(walk.defining(x.value) for x in sources)
    first = len(operations)
    while missing and first > 0:
        missing.discard(operations[first := first - 1])
    return operations[first:]


def _so_far() -> list[ir.Operation]:
    place = ir.InsertionPoint.current
    operations = walk.operations(place.block)
    return operations[
        : operations.index(place.ref_operation.operation) if place.ref_operation else None
    ]


def _pull_back(
    operations: Sequence[ir.Operation],
    seeds: Seeds,
    sources: Sequence[Tensor],
    totals: Mapping[Tensor, Tensor] | None = None,
) -> list[Tensor]:
    """`totals` are what the gradients of some sources start from."""
    backward = _Backward(operations, sources)
    backward.add([*(totals or {}).items(), *seeds])
    backward.run()
    return [backward.totals.get(x.value) or zeros_like(x) for x in sources]


def _zero_for_nan(cotangent: Tensor, g: Tensor) -> Tensor:
    is_number = build.equal(cotangent, cotangent)
    return build.select(is_number, cotangent, build.select(build.equal(g, 0), 0, cotangent))


class _Backward:
    def __init__(self, operations: Sequence[ir.Operation], sources: Sequence[Tensor]) -> None:
        self.operations, self.members = operations, OpSet(operations)
        self.sources = {source.value for source in sources}
        self.active = Flow(operations).smoothly_from(self.sources)
        self.totals: dict[ir.Value, Tensor] = {}
        self.droppable: set[ir.Value] = set()
        """The tensors whose elements may end on the side that a `select` drops."""

    def wants(self, tensor: Tensor) -> bool:
        return tensor.value in self.active and is_float(tensor.value)

    def producer(self, tensor: Tensor, cls: type[OpT]) -> OpT | None:
        is_inner = walk.defining(tensor.value) in self.members and tensor.value not in self.sources
        return producer(tensor, cls) if is_inner else None

    def add(self, contributions: Iterable[Contribution]) -> None:
        for tensor, cotangent in contributions:
            if self.wants(tensor):
                total = self.totals.get(tensor.value)
                if not isinstance(cotangent, Tensor):
                    total, cotangent = None, cotangent(total or zeros_like(tensor))
                cotangent = reshaped(cotangent, tensor.shape)
                self.totals[tensor.value] = total + cotangent if total else cotangent

    def run(self) -> None:
        for operation in reversed(self.operations):
            given = [self.totals.get(result) for result in operation.results]
            if any(given) and not self.active.isdisjoint(walk.reads(operation)):
                with located(operation.location):
                    self.add(self._spared(operation, given[0], self._cotangents(operation, given)))

    def _spared(
        self, operation: ir.Operation, g: Tensor | None, found: Iterable[Contribution]
    ) -> Iterable[Contribution]:
        """An element that was dropped passes on 0, where 0 times its slope would be NaN."""
        op = view(operation)
        if (
            op is None
            or g is None
            or len(operation.results) > 1
            or not op.traits & (Trait.ELEMENTWISE | Trait.REARRANGES)
        ):
            return found
        is_droppable = op.result.value in self.droppable
        if is_droppable or isinstance(op, Select):
            self.droppable.update(operation.operands)
        if not is_droppable or op.has(Trait.REARRANGES) or isinstance(op, Add | Sub | Select):
            return found
        return [
            (x, _zero_for_nan(own, g) if self.wants(x) and isinstance(own, Tensor) else own)
            for x, own in found
        ]

    def _cotangents(
        self, operation: ir.Operation, given: list[Tensor | None]
    ) -> Iterable[Contribution]:
        op, reason, hint = view(operation), "it has no rule", None
        if isinstance(op, Composite) and len(given) > 1:
            return self._decomposed(op, given)
        if op is not None and op.out is None and (g := given[0]):
            if vjp := VJPS.get(type(op)):
                return vjp(op, g, self)
            if isinstance(op, Composite):
                return self._decomposed(op, given)
            if type(op) in WITHOUT_VJP and WITHOUT_VJP[type(op)].is_flat:
                return []
            reason = WITHOUT_VJP[type(op)].text if type(op) in WITHOUT_VJP else reason
        elif operation.name in {"scf.if", "scf.while"}:
            if not walk.nested(operation, Draw.name):
                return (self._branch if operation.name == "scf.if" else self._loop)(
                    operation, given
                )
            reason, hint = "it would draw other random numbers the second time", "draw them outside"
        elif custom.is_mark(operation):
            mark = custom.read(operation)
            seeds = [
                reshaped(g, x.shape) if g else zeros_like(x) for g, x in zip(given, mark.outputs)
            ]
            return zip(mark.inputs, mark.rule(mark.saved, seeds))
        elif scripts.is_call(operation):
            if CUSTOM_GRADIENT in operation.attributes:
                number = ir.IntegerAttr(operation.attributes[CUSTOM_GRADIENT]).value
                if number < len(rules := current_context().gradient_rules):
                    return list(rules[number](operation, given, self.wants))
            hint = "give it one with its decorator `gradient`"
        elif operation.name == "func.call":
            return calls.cotangents(operation, given, lambda *x: _pull_back(_so_far(), *x))
        raise DlcompError(f"cannot differentiate {name_of(operation)}: {reason}", hint)

    def _decomposed(self, op: Composite, given: list[Tensor | None]) -> Iterable[Contribution]:
        count, inputs = len(_so_far()), [*dict.fromkeys(filter(self.wants, op.inputs))]
        seeds = [(x, g) for x, g in zip(each_result(op.decompose()), given) if g]
        return zip(inputs, _pull_back(_so_far()[count:], seeds, inputs))

    def _captured(self, operation: ir.Operation) -> list[Tensor]:
        return [Tensor(x) for x in walk.captures(operation) if x in self.active and is_float(x)]

    def _branch(
        self, operation: ir.Operation, given: list[Tensor | None]
    ) -> Iterable[Contribution]:
        """The branch runs again, since what it computed on the way is not kept."""
        sources = self._captured(operation)

        def through(block: ir.Block) -> list[Tensor]:
            seeds = [(Tensor(x), g) for x, g in zip(copy_block(block), given) if g]
            return _pull_back(_so_far(), seeds, sources)

        then, otherwise = walk.blocks(operation)
        condition = current_context().analysis.size(operation.operands[0])
        return zip(
            sources, control.cond(condition, lambda: through(then), lambda: through(otherwise))
        )

    def _loop(self, operation: ir.Operation, given: list[Tensor | None]) -> Iterable[Contribution]:
        """Runs it again to keep the states, and then each iteration once more, last to first.

        What no VJP reads of the state is removed as dead code.
        """
        loop, sources = _Loop(operation), self._captured(operation)
        body = walk.blocks(operation)[1]
        places = [n for n, x in enumerate(body.arguments) if x in self.active and is_float(x)]
        count, history = loop.history()

        def step(turn: Tensor, *carried: Tensor) -> list[Tensor]:
            at = build.sub(count - 1, turn)
            before = [Gather(states, at, 0).build() for states in history]
            start, after = len(_so_far()), loop.step(before)
            seeds = [(after[place], g) for place, g in zip(places, carried)]
            totals = dict(zip(sources, carried[len(places) :], strict=True))
            return _pull_back(
                _so_far()[start:], seeds, [before[n] for n in places] + sources, totals
            )

        inputs = [loop.initial[place] for place in places] + sources
        last = [given[place] for place in places] + [None] * len(sources)
        first = [reshaped(g, x.shape) if g else zeros_like(x) for x, g in zip(inputs, last)]
        return zip(inputs, control.iterate(count, step, first))


class _Loop:
    def __init__(self, operation: ir.Operation) -> None:
        self.test, self.body = walk.blocks(operation)
        self.initial = [Tensor(x) for x in operation.operands]
        is_plain = list(walk.terminator(self.test).operands)[1:] == list(self.test.arguments)
        if not is_plain or not all(
            isinstance(x.type, ir.RankedTensorType) for x in operation.operands
        ):
            raise DlcompError(
                "cannot differentiate scf.while: it must carry tensors, which its test passes on"
            )

    def _copy(self, block: ir.Block, state: Sequence[Tensor]) -> list[ir.Value]:
        return copy_block(
            block, [retype(x, y.type).value for x, y in zip(state, block.arguments, strict=True)]
        )

    def step(self, state: Sequence[Tensor]) -> list[Tensor]:
        after = [*map(Tensor, self._copy(self.body, state))]
        for old, new in zip(self.initial, after, strict=True):
            for pair in zip(old.shape, new.shape, strict=True):
                message = "cannot differentiate a loop in which a size changes, here from {} to {}"
                build.check(sizes.equal(*pair), message, *pair)
        return [reshaped(new, old.shape) for old, new in zip(self.initial, after)]

    def history(self) -> tuple[sizes.Size, list[Tensor]]:
        """The number of iterations, and the state before each, stacked."""

        def goes_on(carried: list[Tensor]) -> Tensor:
            flag = current_context().analysis.size(self._copy(self.test, carried[1:])[0])
            return build.less(0, build.scalar(flag, INT64))

        counted = control.while_loop(
            goes_on,
            lambda x: [x[0] + 1, *self.step(x[1:])],
            [build.constant(0, INT64), *self.initial],
        )
        count, width = sizes.maximum(build.item(counted[0]), 0), len(self.initial)

        def record(turn: Tensor, *carried: Tensor) -> list[Tensor]:
            state, at = carried[:width], reshaped(turn, [1])
            kept = [
                build.scatter(x, at, build.unsqueeze(y, [0]))
                for x, y in zip(carried[width:], state)
            ]
            return self.step(state) + kept

        empty = [build.full([count, *x.shape], 0, x.dtype) for x in self.initial]
        return count, control.iterate(count, record, [*self.initial, *empty])[width:]
