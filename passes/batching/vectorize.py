"""Builds the ops for one example again, for all of them."""

from collections.abc import Callable, Iterable, Sequence

from mlir import ir

from dlcomp.dialects.core import Tensor, current_context, view, walk
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.core.tensor import is_tensor
from dlcomp.dialects.dlgraph import build, control
from dlcomp.dialects.dlgraph.host import Draw
from dlcomp.dialects.dlgraph.marks import Watch
from dlcomp.dialects.dlgraph.movement import Gather, retype
from dlcomp.dialects.symbolic import Size
from dlcomp.dialects.symbolic.size_ir import index_constant
from dlcomp.errors import DlcompError
from dlcomp.passes.autodiff import custom
from dlcomp.passes.batching.rules import Batch, batched
from dlcomp.passes.infra.rewrite import copy_op

Function = Callable[[list[Tensor]], Sequence[Tensor]]


def vectorize(function: Function, arguments: Sequence[Tensor], size: Size) -> list[Tensor]:
    """`function` of each row of the arguments, stacked."""
    return [x for x, _ in vectorize_noting(function, arguments, size)]


def vectorize_noting(
    function: Function, arguments: Sequence[Tensor], size: Size
) -> list[tuple[Tensor, Tensor | None]]:
    """With each result, the value that all examples share, if they do."""
    with control.draft() as one:
        with ir.InsertionPoint(one.block):
            rows = [Watch(build.full(x.shape[1:], 0, x.dtype)).build() for x in arguments]
            results = [x.value for x in function(rows)]
        if draws := walk.nested(one.block.owner.operation, Draw.name):
            with located(draws[0].location):
                raise DlcompError(
                    "under vmap, all examples would draw the same random numbers",
                    "give each its own key, from ops.random.split",
                )
        batcher = _Batcher(size)
        batcher.bind([x.value for x in rows], arguments, [True] * len(rows))
        batcher.run(walk.operations(one.block))
        return [
            (batcher.full(x), None if x in batcher.varying else batcher.tensor(x)) for x in results
        ]


class _Batcher:
    def __init__(self, size: Size) -> None:
        self.size = size
        self.copies: dict[ir.Value, ir.Value] = {}
        self.varying: set[ir.Value] = set()
        """The tensors among these have a copy with one more axis. The numbers have none."""

    def tensor(self, value: ir.Value) -> Tensor:
        return Tensor(self.copies.get(value, value))

    def number(self, value: ir.Value) -> Size:
        return current_context().analysis.size(self.copies.get(value, value))

    def full(self, value: ir.Value) -> Tensor:
        x = self.tensor(value)
        return x if value in self.varying else build.broadcast(x, [self.size, *x.shape])

    def bind(self, old: Iterable[ir.Value], new: Iterable[Tensor], vary: Iterable[bool]) -> None:
        for value, copy, varies in zip(old, new, vary, strict=True):
            self.copies[value] = copy.value
            self.varying.update([value] * varies)

    def inner(self) -> "_Batcher":
        inner = _Batcher(self.size)
        inner.copies, inner.varying = dict(self.copies), set(self.varying)
        return inner

    def run(self, operations: Iterable[ir.Operation]) -> None:
        for operation in operations:
            if not any(result in self.copies for result in operation.results):
                with located(operation.location):
                    self._build(operation)

    def through(self, block: ir.Block) -> list[ir.Value]:
        *body, end = walk.operations(block)
        self.run(body)
        return list(end.operands)

    def _build(self, operation: ir.Operation) -> None:
        results = list(operation.results)
        varying = [x for x in walk.reads(operation) if x in self.varying]
        if not varying:
            self._copy(operation)
        elif operation.name == "tensor.dim":
            axis = self.number(operation.operands[1])
            assert isinstance(axis, int)
            operands = [self.copies[varying[0]], index_constant(axis + 1)]
            self.copies[results[0]] = ir.Operation.create(
                "tensor.dim", [results[0].type], operands
            ).result
        elif results and not any(map(is_tensor, results)):
            self.varying.update(results)  # Each loop that needs such a number computes it.
        elif not (all(map(is_tensor, varying)) and self._at_once(operation)):
            self.bind(results, self._one_by_one(operation), [True] * len(results))

    def _copy(self, operation: ir.Operation) -> None:
        """A value keeps its type, which a copy that a rule has made may state better."""
        for x in walk.reads(operation):
            if x in self.copies and self.copies[x].type != x.type:
                self.copies[x] = retype(self.tensor(x), x.type).value
        copy_op(operation, self.copies)

    def _at_once(self, operation: ir.Operation) -> bool:
        if operation.name == "scf.while":
            return self._loop(operation)
        if operation.name == "scf.if":
            found = self._branch(operation)
        elif custom.is_mark(operation):
            found = self._custom_gradient(operation)
        elif len(operation.results) > 1 or (op := view(operation, self.number)) is None:
            return False
        else:
            wide = {self.copies[x.value] for x in op.inputs if x.value in self.varying}
            batch = Batch(self.size, lambda x: x.value in wide)
            if (result := batched(op.mapped(lambda x: self.tensor(x.value)), batch)) is None:
                return False
            found = [result]
        self.bind(operation.results, found, [True] * len(found))
        return True

    def _branch(self, operation: ir.Operation) -> list[Tensor]:
        def side(number: int) -> list[Tensor]:
            inner = self.inner()
            return [*map(inner.full, inner.through(walk.blocks(operation)[number]))]

        return control.cond(self.number(operation.operands[0]), lambda: side(0), lambda: side(1))

    def _custom_gradient(self, operation: ir.Operation) -> list[Tensor]:
        mark = custom.read(operation)

        def rule(saved: Sequence[Tensor], given: Sequence[Tensor]) -> list[Tensor]:
            count, both = len(saved), [*saved, *given]
            return vectorize(lambda x: mark.rule(x[:count], x[count:]), both, given[0].shape[0])

        groups = mark.outputs, mark.inputs, mark.saved
        outputs, inputs, saved = ([self.full(x.value) for x in group] for group in groups)
        return custom.Mark(outputs, inputs, saved, rule).build()

    def _loop(self, operation: ir.Operation) -> bool:
        """If all examples take the same number of turns."""
        test, body = walk.blocks(operation)
        vary = [x in self.varying for x in operation.operands]
        while vary != (more := [*map(max, vary, self._which_vary(body, vary))]):
            vary = more
        if self._which_vary(test, vary)[0]:
            return False

        def passed(batcher: _Batcher, values: Iterable[ir.Value]) -> list[Tensor]:
            return [batcher.full(x) if y else batcher.tensor(x) for x, y in zip(values, vary)]

        def entered(block: ir.Block, state: list[Tensor]) -> tuple[_Batcher, list[ir.Value]]:
            inner = self.inner()
            inner.bind(block.arguments, restated(state), vary)
            return inner, inner.through(block)

        def restated(state: list[Tensor]) -> list[Tensor]:
            return [
                build.reshape(x, [self.size, *x.shape[1:]]) if y else x for x, y in zip(state, vary)
            ]

        def goes_on(state: list[Tensor]) -> Tensor:
            inner, (flag, *_) = entered(test, state)
            return build.less(0, build.scalar(inner.number(flag), INT64))

        first = passed(self, operation.operands)
        last = control.while_loop(goes_on, lambda state: passed(*entered(body, state)), first)
        self.bind(operation.results, restated(last), vary)
        return True

    def _which_vary(self, block: ir.Block, arguments: Sequence[bool]) -> list[bool]:
        """Of what the block ends with."""
        found = self.varying | {x for x, varies in zip(block.arguments, arguments) if varies}
        for operation in walk.operations(block):
            if operation.name != "tensor.dim" and not found.isdisjoint(walk.reads(operation)):
                found.update(operation.results)
        return [x in found for x in walk.terminator(block).operands]

    def _one_by_one(self, operation: ir.Operation) -> list[Tensor]:
        """So only the branch that an example takes is run for it, with its checks."""
        with control.draft() as aside, ir.InsertionPoint(aside.block):
            types = [x.type for x in self._for_example(operation, build.constant(0, INT64))]
            if any(aside.defines(size) for x in types for size in x.shape):
                raise DlcompError("under vmap, a size must not depend on the example")

        def step(at: Tensor, *stacks: Tensor) -> list[Tensor]:
            place, rows = build.reshape(at, [1]), self._for_example(operation, at)
            return [build.scatter(x, place, build.unsqueeze(y, [0])) for x, y in zip(stacks, rows)]

        empty = [build.full([self.size, *x.shape], 0, x.dtype) for x in types]
        return control.iterate(self.size, step, empty)

    def _for_example(self, operation: ir.Operation, at: Tensor) -> list[Tensor]:
        copies: dict[ir.Value, ir.Value] = {}

        def copy(each: ir.Operation) -> None:
            for x in (x for x in walk.reads(each) if x not in copies):
                if is_tensor(x):
                    whole = self.tensor(x)
                    row = Gather(whole, at, 0).build() if x in self.varying else whole
                    copies[x] = retype(row, x.type).value
                elif x in self.varying and (source := walk.defining(x)) is not None:
                    copy(source)
                else:
                    copies[x] = self.copies.get(x, x)
            copy_op(each, copies)

        copy(operation)
        results = [Tensor(copies[x]) for x in operation.results]
        if operation.name != "scf.while":
            return results
        first = [Tensor(copies[x]) for x in operation.operands]
        for pair in (pair for x, y in zip(first, results) for pair in zip(x.shape, y.shape)):
            build.check_equal(*pair, "under vmap, the sizes of a state before and after a loop")
        return [build.reshape(y, x.shape) for x, y in zip(first, results)]
