"""Any linalg op with a body, named or generic, as ops on whole tensors."""

from collections.abc import Callable, Sequence

import numpy as np
from mlir import ir

from dlcomp.dialects.core import Op, Tensor, dtypes, producer, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.movement import Broadcast, Reshape, Retype, Transpose
from dlcomp.dialects.dlgraph.reductions import COMBINERS, neutral
from dlcomp.dialects.symbolic import Size
from dlcomp.frontend.mlir import elementwise
from dlcomp.frontend.mlir.constants import Constants
from dlcomp.frontend.mlir.elementwise import Unraisable
from dlcomp.frontend.mlir.indexing import Indexed, Loops, linear, loop_of
from dlcomp.frontend.mlir.reductions import reduced, sum_of_products
from dlcomp.frontend.nn import arrays

_KINDS = {
    "arith.addf": "sum", "arith.addi": "sum", "math.fma": "sum",
    "arith.mulf": "prod", "arith.muli": "prod",
    "arith.maximumf": "max", "arith.maxnumf": "max", "arith.maxsi": "max", "arith.ori": "max",
    "arith.minimumf": "min", "arith.minnumf": "min", "arith.minsi": "min", "arith.andi": "min",
}  # fmt: skip


def uniform(x: Tensor) -> Tensor | None:
    """The scalar that `x` repeats."""
    while x.rank and isinstance(op := producer(x, Op), Broadcast | Reshape | Retype | Transpose):
        x = op.input
    return None if x.rank else x


def require_all(flags: Tensor, assertion: ir.Operation) -> None:
    message = ir.StringAttr(assertion.attributes["msg"]).value.replace("{}", "{ }")
    build.check(build.item(build.reduce(flags, "min", None)), message)


class Structured:
    def __init__(
        self,
        operation: ir.Operation,
        maps: Sequence[ir.AffineMap],
        outside: Callable[[ir.Value], Tensor],
        constants: Constants,
    ) -> None:
        self.operation, self.body = operation, walk.body(operation)
        self.outside, self.constants = outside, constants
        self.operands = [*map(outside, operation.operands)]
        self.indices = [list(x.results) for x in maps]
        self.first_output = len(self.operands) - len(operation.results)
        self.loops = Loops(self._extents(maps[0].n_dims), self._kept(self.first_output))
        self.values: dict[ir.Value, Indexed] = {}
        self.accumulators = [
            argument
            for number, argument in enumerate(self.body.arguments)
            if number >= self.first_output and len(self._kept(number)) < maps[0].n_dims
        ]

    def results(self) -> list[Tensor]:
        for assertion in walk.nested(self.operation, "cf.assert"):
            require_all(self.loops.expanded(self._value(assertion.operands[0])).tensor, assertion)
        yielded = zip(self.operation.results, walk.terminator(self.body).operands)
        return [
            self._result(number, value) if walk.is_used(result) else self.operands[number]
            for number, (result, value) in enumerate(yielded, self.first_output)
        ]

    def _extents(self, count: int) -> list[Size]:
        found: dict[int | None, Size] = {}
        for x, expressions in zip(self.operands, self.indices):
            for loop, size in zip(map(loop_of, expressions), x.shape):
                found[loop] = size if isinstance(size, int) else found.get(loop, size)
        return [found[loop] for loop in range(count)]

    def _kept(self, number: int) -> list[int]:
        """The loops of an output, which must write all of it."""
        axes = zip(self.indices[number], self.operands[number].shape)
        loops = [loop_of(x) for x, size in axes if (linear(x), size) != ({None: 0}, 1)]
        if None in loops or len({*loops}) < len(loops):
            raise Unraisable
        return [loop for loop in loops if loop is not None]

    def _result(self, number: int, yielded: ir.Value) -> Tensor:
        kept, initial = self._kept(number), self.operands[number]
        start = self.loops.read(initial, self.indices[number])
        if len(kept) == len(self.loops.extents):
            result = self.loops.filled(self._value(yielded), kept)
        else:
            result = self._reduction(self.body.arguments[number], yielded, start.tensor, kept)
        extents = iter(result.shape)
        shape = [1 if loop_of(x) is None else next(extents) for x in self.indices[number]]
        return build.reshape(result, shape)

    def _reduction(
        self, accumulator: ir.Value, yielded: ir.Value, start: Tensor, kept: list[int]
    ) -> Tensor:
        combiner = walk.defining(yielded)
        if combiner is None or (kind := _KINDS.get(combiner.name)) is None:
            raise Unraisable
        terms = [x for x in combiner.operands if x != accumulator]
        is_logical = combiner.name in ("arith.ori", "arith.andi")
        if (
            len(terms) != len(combiner.operands) - 1
            or (len(terms) == 2 and combiner.operands[2] != accumulator)
            or is_logical != (start.dtype == dtypes.BOOL)
        ):
            raise Unraisable
        source, identity = walk.defining(terms[0]), neutral(kind, start.dtype)
        if kind == "sum" and len(terms) == 1 and self._is_product(source):
            terms = list(source.operands)  # type: ignore[union-attr]
        first = None if (scalar := uniform(start)) is None else build.known(scalar)
        values = [*map(self._value, terms)]
        if combiner.name.endswith("numf"):
            if first is None or np.isnan(first):
                raise Unraisable
            values = [
                self.loops.apply(lambda x: build.select(arrays.is_nan(x), identity, x), values)
            ]
        if len(values) == 2:
            total = sum_of_products(values[0], values[1], self.loops, kept)
        else:
            total = reduced(values[0], kind, self.loops, kept)
        result = self.loops.filled(total, kept)
        if first is not None and first == identity:
            return result
        return build.elementwise(COMBINERS[kind])(result, scalar or start)

    def _is_product(self, operation: ir.Operation | None) -> bool:
        is_inside = operation is not None and operation.parent == self.operation
        return is_inside and operation.name in ("arith.mulf", "arith.muli")  # type: ignore[union-attr]

    def _value(self, wanted: ir.Value) -> Indexed:
        """Only what a used result depends on is built: an index beside a maximum often is not."""
        needed, operations = {wanted}, []
        for operation in reversed(walk.operations(self.body)):
            if any(x in needed and x not in self.values for x in operation.results):
                needed.update(operation.operands)
                operations.append(operation)
        for operation in reversed(operations):
            self.values[operation.results[0]] = self._compute(operation)
        return self._known(wanted)

    def _known(self, value: ir.Value) -> Indexed:
        if value in self.accumulators:
            raise Unraisable
        if value not in self.values:
            if value in (arguments := list(self.body.arguments)):
                number = arguments.index(value)
                found = self.loops.read(self.operands[number], self.indices[number])
                scalar = uniform(self.operands[number])
                self.values[value] = found if scalar is None or found.windows else Indexed(scalar)
            else:
                self.values[value] = Indexed(self.outside(value))
        return self.values[value]

    def _compute(self, operation: ir.Operation) -> Indexed:
        operands = [*map(self._known, operation.operands)]
        match operation.name:
            case "arith.constant":
                return Indexed(self.constants.read(operation.attributes["value"]))
            case "linalg.index":
                return self.loops.counter(ir.IntegerAttr(operation.attributes["dim"]).value)
            case "tensor.extract" if not operands[0].axes:
                return self.loops.extract(operands[0].tensor, operands[1:])
        if any(isinstance(x.type, ir.ShapedType) for x in operation.operands):
            raise Unraisable
        return self.loops.apply(lambda *each: elementwise.compute(operation, each), operands)
