"""Writes loops over vectors, with counters and byte offsets as symbolic sizes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from mlir import ir
from mlir.dialects import scf, vector

from dlcomp.dialects.core import DType, Tensor
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.symbolic import Size, SizeWriter, emit, opaque, sizes
from dlcomp.lowering.codegen.scratch import allocate_scratch
from dlcomp.lowering.emit import Values, branch, compare, convert, integer_type, loop, select
from dlcomp.lowering.host import abi
from dlcomp.lowering.schedule.planner import PARALLEL_WORK
from dlcomp.lowering.to_linalg import scalars
from dlcomp.target.cpu import Target

WORD = 4
"""The bytes of a lane."""
LOWEST = float(np.finfo(np.float32).min)
"""The greatest score of a query that sees no key. It keeps each difference from being NaN."""


class KernelWriter(SizeWriter):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target, self.lanes = target, target.vector_bytes // WORD
        self.float, self.int = ir.F32Type.get(), integer_type(32)
        self.floats, self.ints = self.vector(self.float), self.vector(self.int)

    def vector(self, element: ir.Type, lanes: int | None = None) -> ir.VectorType:
        return ir.VectorType.get([lanes or self.lanes], element)

    def buffer(self, tensor: Tensor, *, is_written: bool = False) -> ir.Value:
        kind, element = tensor.mlir_type, scalars.memory_type(tensor.dtype)
        to = ir.MemRefType.get(kind.shape, element, memory_space=kind.encoding)
        marks = {} if is_written else {"read_only": ir.UnitAttr.get()}
        return emit("bufferization.to_buffer", tensor.value, to=to, **marks)

    def input(self, tensor: Tensor) -> ir.Value:
        """A pointer to its elements."""
        return abi.data_of(self.buffer(tensor))

    def scratch(self, size: ir.Value) -> ir.Value:
        return abi.data_of(allocate_scratch(size))

    def address(self, base: ir.Value, at: Size) -> ir.Value:
        """Its constant comes last, so that accesses near each other share a register."""
        shift = sizes.terms(at).get((), 0)
        start = self.once((base, at - shift), lambda: abi.offset(base, self.write(at - shift)))
        return abi.offset(start, shift) if shift else start

    def load(self, base: ir.Value, at: Size, to: ir.Type) -> ir.Value:
        return emit("llvm.load", self.address(base, at), to=to, alignment=integer(1))

    def load_floats(self, base: ir.Value, at: Size, dtype: DType) -> ir.Value:
        return self.load_elements(base, at, dtype, self.lanes)

    def load_elements(self, base: ir.Value, at: Size, dtype: DType, lanes: int | None) -> ir.Value:
        """As they are in registers. Without `lanes`, a scalar."""
        stored = scalars.memory_type(dtype)
        loaded = self.load(base, at, self.vector(stored, lanes) if lanes else stored)
        return scalars.from_memory(loaded, dtype)

    def store(self, value: ir.Value, base: ir.Value, at: Size) -> None:
        operands = [value, self.address(base, at)]
        ir.Operation.create("llvm.store", [], operands, {"alignment": integer(1)})

    def prefetch(self, base: ir.Value, at: Size, count: int) -> None:
        """Of `count` bytes, into the L2 cache. They need not exist."""
        hints = {"rw": 0, "hint": 2, "cache": 1}
        attributes = {name: ir.IntegerAttr.get(self.int, x) for name, x in hints.items()}
        for line in range(0, count, self.target.line_bytes):
            ir.Operation.create(
                "llvm.intr.prefetch", [], [self.address(base, at + line)], attributes
            )

    def spread(self, value: ir.Value, lanes: int | None = None) -> ir.Value:
        return emit("vector.broadcast", value, to=self.vector(value.type, lanes))

    def in_lanes(self, size: Size) -> ir.Value:
        return self.spread(convert("arith.index_cast", self.write(size), self.int))

    def counting_from(self, first: int, to: ir.VectorType | None = None) -> ir.Value:
        to = to or self.ints
        numbers = np.arange(first, first + to.shape[0], dtype=f"int{to.element_type.width}")
        return emit("arith.constant", to=to, value=ir.DenseElementsAttr.get(numbers, type=to))

    def repeat(
        self,
        start: Size,
        stop: Size,
        carried: Values,
        body: Callable[[Size, list[ir.Value]], Values],
    ) -> list[ir.Value]:
        limits = self.write_all([start, stop, 1])
        return loop(self, limits, carried, lambda counter, values: body(opaque(counter), values))

    def each(self, count: Size, body: Callable[[Size], None], start: Size = 0) -> None:
        if count - start == 1:
            body(start)
        elif count != start:
            self.repeat(start, count, [], lambda counter, _: _without_results(body, counter))

    def parallel(self, extents: Sequence[Size], body: Callable[..., None]) -> None:
        bounds = [x if isinstance(x, int) else self.write(x) for x in extents]
        forall = scf.ForallOp([0] * len(bounds), bounds, [1] * len(bounds))
        with self.inside(forall.body):
            body(*map(opaque, forall.induction_variables))
            scf.InParallelOp()

    def in_vectors(self, count: Size, lanes: int, body: Callable[[Size, int | None], None]) -> None:
        """`body` takes an element's number, and `lanes`, or None for each that is left over."""
        self.each(count // lanes, lambda number: body(number * lanes, lanes))
        self.each(count, lambda number: body(number, None), start=count // lanes * lanes)

    def in_chunks(self, count: Size, work: Size, body: Callable[[Size], None]) -> None:
        """In parallel. Each call of `body` visits `work` elements, and a task makes several."""
        calls = sizes.maximum(PARALLEL_WORK // sizes.maximum(work, 1), 1)
        tasks = sizes.ceildiv(count, calls)
        if sizes.at_most(count, 1) or sizes.at_most(tasks, 1):
            self.each(count, body)
        else:
            self.parallel(
                [tasks], lambda n: self.each(sizes.minimum((n + 1) * calls, count), body, n * calls)
            )

    def either(
        self, condition: Size, then: Callable[[], None], otherwise: Callable[[], None]
    ) -> None:
        if isinstance(condition, int):
            (then if condition else otherwise)()
        else:
            sides = (partial(_without_results, side) for side in (then, otherwise))
            branch(self, self.condition(condition), [], *sides)


def _without_results(body: Callable[..., None], *arguments: Size) -> Values:
    body(*arguments)
    return []


def across(vectors: Values, combine: Callable[[ir.Value, ir.Value], ir.Value]) -> ir.Value:
    """A vector with the combination of all their lanes in each. The order is always the same."""
    while len(vectors) > 1:
        vectors = [*map(combine, vectors[::2], vectors[1::2])]
    total = vectors[0]
    (lanes,) = ir.VectorType(total.type).shape
    for bit in range(lanes.bit_length() - 1):
        total = combine(total, vector.shuffle(total, total, [n ^ 1 << bit for n in range(lanes)]))
    return total


def greater(x: ir.Value, y: ir.Value) -> ir.Value:
    return select(compare("ogt", x, y), x, y)


def lane(value: ir.Value, number: int | ir.Value = 0) -> ir.Value:
    if isinstance(number, int):
        return vector.extract(value, [], [number])
    return vector.extract(value, [number], [ir.ShapedType.get_dynamic_size()])
