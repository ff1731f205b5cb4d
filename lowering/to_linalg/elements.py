"""How each op computes one element of its result, by asking its operands for theirs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TypeVar, get_args, get_type_hints

import numpy as np
from mlir import ir

from dlcomp.dialects.attributes import REDUCED
from dlcomp.dialects.core import DType, Op, Sizes, Tensor, dtypes, producer, view, walk
from dlcomp.dialects.core.locations import located
from dlcomp.dialects.dlgraph import reductions
from dlcomp.dialects.dlgraph.elementwise import (
    Add,
    Elementwise,
    Lookup,
    Mul,
    Saturate,
)
from dlcomp.dialects.dlgraph.host import FromSizes, Literal
from dlcomp.dialects.dlgraph.movement import Gather, Iota, Pad, Retype, View
from dlcomp.dialects.dlgraph.narrow_operands import Decode, Widen
from dlcomp.dialects.dlgraph.reductions import Contract, Conv, Reduce, Window
from dlcomp.dialects.dltensor.ops import Border, IntermediateBuffer, Pack, VisibleKeys, WidenReduced
from dlcomp.dialects.symbolic import Size, Symbol, emit, sizes
from dlcomp.errors import DlcompError
from dlcomp.lowering.emit import (
    compare,
    constant,
    convert,
    fill,
    integer_type,
    multiply_add,
    op,
    select,
)
from dlcomp.lowering.generic import Axis, Generic, Storage, counters, empty
from dlcomp.lowering.to_linalg import scalars
from dlcomp.passes.graph.quantized_values import rounding_and_offset
from dlcomp.passes.infra.matching import (
    either_way,
    sole_producer,
    splat,
    stride_along,
    underlying,
    unviewed,
)

Rule = TypeVar("Rule", bound=Callable[..., ir.Value])

_RULES: dict[type[Op], Callable[..., ir.Value]] = {}
_WIDEN = Widen.destination_name()


def element_rule(function: Rule) -> Rule:
    """Adds `function(op, index, stage)`, for the class that `op` is annotated with."""
    annotation = next(iter(get_type_hints(function).values()))
    _RULES.update(dict.fromkeys(get_args(annotation) or [annotation], function))
    return function


def _rule_for(operation: Op) -> Callable[..., ir.Value] | None:
    return next((_RULES[cls] for cls in type(operation).__mro__ if cls in _RULES), None)


def has_rule(operation: Op) -> bool:
    return _rule_for(operation) is not None


def storage_of(tensor: Tensor) -> Storage:
    return Storage(tensor.value, tensor.shape, scalars.memory_type(tensor.dtype))


class Kernel:
    """The stages of one kernel. Its loops are the axes of its output."""

    def __init__(self, out: Storage, place: ir.InsertionPoint) -> None:
        self.out, self.place = out, place
        self.intermediates: dict[Tensor, Storage] = {}
        self.axes = [Axis(f"i{number}", size) for number, size in enumerate(out.shape)]

    @cached_property
    def requantizes(self) -> bool:
        """Whether it takes an integer product to bytes."""
        widened = (x for x in walk.operations(self.place.block) if x.name == _WIDEN)
        is_integer = any(Tensor(x.result).dtype == dtypes.INT32 for x in widened)
        return is_integer and self.out.element == integer_type(8)

    def compute(self, tensor: Tensor) -> Storage:
        """The output, with `tensor` written to it. Each intermediate buffer ends a part."""
        for operation in walk.operations(self.place.block):
            if operation.name == IntermediateBuffer.name and operation.result != tensor.value:
                buffered = Tensor(operation.result)
                part = Kernel(
                    empty(buffered.shape, scalars.memory_type(buffered.dtype)), self.place
                )
                part.intermediates = self.intermediates
                self.intermediates[buffered] = part._write(buffered)
        return self._write(tensor)

    def _write(self, tensor: Tensor) -> Storage:
        stage, index = Stage(self, self.axes), counters(self.axes)
        with stage.body:
            if border := producer(tensor, Border):
                element = _border(border, index, stage)
            else:
                element = scalars.to_memory(stage.element(tensor, index), tensor.dtype)
        with self.place:
            return stage.finish([(self.out, index)], [element])[0]


class Stage(Generic):
    def __init__(
        self, kernel: Kernel, parallel: Sequence[Axis], reduction: Sequence[Axis] = ()
    ) -> None:
        super().__init__(parallel, reduction)
        self.kernel = kernel

    def element(self, tensor: Tensor, index: Sequence[Size]) -> ir.Value:
        """The element of `tensor` at `index`, in registers."""
        at = tuple(index)
        return self.once((tensor, at), lambda: self._new_element(tensor, at))

    def _new_element(self, tensor: Tensor, index: Sizes) -> ir.Value:
        operation = walk.defining(tensor.value)
        if operation is None or tensor in self.kernel.intermediates:
            storage = self.kernel.intermediates.get(tensor) or storage_of(tensor)
            return scalars.from_memory(self.read(storage, index), tensor.dtype)
        with located(operation.location):
            source = view(operation)
            if source is None or (rule := _rule_for(source)) is None:
                raise DlcompError(f"{operation.name} has no element rule, so it cannot be compiled")
            return rule(source, index, self)

    def fold(
        self,
        kind: str,
        dtype: DType,
        over: Sequence[Axis],
        *updates: Callable[[Stage, ir.Value], ir.Value],
        keep: Callable[[Stage], ir.Value] | None = None,
    ) -> list[Callable[[Stage], ir.Value]]:
        """Adds an earlier stage that reduces `over` some loops; gives the ways to read its results.

        Each of `updates` maps an accumulator to the next. What `keep` gives goes to the output.
        """
        kernel = self.kernel
        axes = [axis for axis in kernel.axes if axis not in over]
        element, index = scalars.memory_type(dtypes.working_type(dtype)), counters(axes)
        shape = tuple(axis.extent for axis in axes)
        with kernel.place:
            start = constant(reductions.neutral(kind, dtype), element)
            outputs = [
                (Storage(fill(start, empty(shape, element).value), shape, element), index)
                for _ in updates
            ]
            stage = Stage(kernel, axes, over)
            with stage.body:
                results = [update(stage, stage.operand(*x)) for update, x in zip(updates, outputs)]
                if keep is not None:
                    outputs.append((kernel.out, counters(kernel.axes)))
                    results.append(keep(stage))
            accumulators = stage.finish(outputs, results)
        kernel.out = accumulators.pop() if keep is not None else kernel.out
        return [partial(Stage.operand, storage=x, index=index) for x in accumulators]

    def reduce(
        self, kind: str, dtype: DType, over: Sequence[Axis], term: Callable[[Stage], ir.Value]
    ) -> Callable[[Stage], ir.Value]:
        combine = scalars.RULES[reductions.COMBINERS[kind]]
        return self.fold(kind, dtype, over, lambda stage, x: combine(dtype, x, term(stage)))[0]

    def sum_of_products(
        self, dtype: DType, over: Sequence[Axis], operands: Callable[[Stage], Sequence[ir.Value]]
    ) -> Callable[[Stage], ir.Value]:
        def update(stage: Stage, total: ir.Value) -> ir.Value:
            left, right = operands(stage)
            if dtypes.kind(dtype) == "float":
                return multiply_add(left, right, total)
            return op("arith.addi", op("arith.muli", left, right), total)

        return self.fold("sum", dtype, over, update)[0]

    def integer(self, size: Size) -> ir.Value:
        return convert("arith.index_cast", self.write(size), integer_type(64))


def summed_axes(extents: Sequence[Size]) -> list[Axis]:
    return [Axis(f"r{number}", extent) for number, extent in enumerate(extents)]


@element_rule
def _literal(source: Literal, index: Sizes, stage: Stage) -> ir.Value:
    return scalars.literal(source.evaluate())


@element_rule
def _elementwise(source: Elementwise, index: Sizes, stage: Stage) -> ir.Value:
    return scalars.apply(source, *(stage.element(tensor, index) for tensor in source.inputs))


@element_rule
def _saturate(source: Saturate, index: Sizes, stage: Stage) -> ir.Value:
    """One addition both rounds and converts."""
    rounding, shift = rounding_and_offset(source.input) or (None, None)
    offset = splat(shift) if shift else 0.0
    if rounding and offset is not None and offset.is_integer() and abs(offset) < 2**16:
        return scalars.quantized(stage.element(rounding.input, index), int(offset), source.dtype)
    return _elementwise(source, index, stage)


@element_rule
def _add(source: Add, index: Sizes, stage: Stage) -> ir.Value:
    """A requantization's scales have been merged anyway, so they may as well be fused."""
    if source.result.dtype == dtypes.FLOAT32 and stage.kernel.requantizes:
        for scaled, other in either_way(source):
            if product := sole_producer(scaled, Mul):
                return multiply_add(*(stage.element(x, index) for x in (*product.inputs, other)))
    return _elementwise(source, index, stage)


@element_rule
def _widen(source: Widen, index: Sizes, stage: Stage) -> ir.Value:
    narrow, to = source.input.dtype, scalars.register_type(source.result.dtype)
    if narrow == np.float16:
        return stage.element(source.input, index)
    if narrow != dtypes.BFLOAT16:
        name = "arith.extsi" if dtypes.kind(narrow) == "signed" else "arith.extui"
        marks = {REDUCED: ir.UnitAttr.get()} if isinstance(source, WidenReduced) else {}
        return emit(name, stage.element(source.input, index), to=to, **marks)
    stored, at = underlying(source.input, index)
    if walk.defining(stored.value) is not None and stored not in stage.kernel.intermediates:
        return stage.element(stored, at)
    storage = stage.kernel.intermediates.get(stored) or storage_of(stored)
    # Spelled with the type, which tells a schedule that it may use a dot instruction.
    bits = convert("arith.bitcast", stage.read(storage, at), ir.BF16Type.get())
    return convert("arith.extf", bits, to)


@element_rule
def _decode(source: Decode, index: Sizes, stage: Stage) -> ir.Value:
    def read(tensor: Tensor, at: Size) -> ir.Value:
        return stage.element(tensor, (*index[: source.axis], at, *index[source.axis + 1 :]))

    fields, word = 8 // source.bits, integer_type(32)
    byte = convert("arith.extui", read(source.packed, index[source.axis] // fields), word)
    shift = convert(
        "arith.index_cast", stage.write(index[source.axis] % fields * source.bits), word
    )
    field = op("arith.andi", op("arith.shrui", byte, shift), 2**source.bits - 1)
    centred = op(
        "arith.subf", convert("arith.sitofp", field, ir.F32Type.get()), read(source.zero, 0)
    )
    return op("arith.mulf", centred, read(source.scale, 0))


@element_rule
def _view(source: View, index: Sizes, stage: Stage) -> ir.Value:
    return stage.element(source.input, source.source_index(index))


@element_rule
def _same(
    source: Retype | IntermediateBuffer | VisibleKeys, index: Sizes, stage: Stage
) -> ir.Value:
    return stage.element(source.input, index)


@element_rule
def _iota(source: Iota, index: Sizes, stage: Stage) -> ir.Value:
    return stage.integer(index[source.axis])


@element_rule
def _from_sizes(source: FromSizes, index: Sizes, stage: Stage) -> ir.Value:
    *others, last = source.values or (0,)
    result = stage.integer(last)
    for position, size in enumerate(others):
        is_here = compare("eq", stage.integer(index[0]), position)
        result = select(is_here, stage.integer(size), result)
    return result


@element_rule
def _pad(source: Pad, index: Sizes, stage: Stage) -> ir.Value:
    conditions, inner = [], []
    axes = zip(index, source.input.shape, source.low, source.high, source.interior, strict=True)
    for at, size, low, high, gap in axes:
        inner.append((at - low) // (gap + 1))
        inside = sizes.less_equal(low, at) * sizes.equal((at - low) % (gap + 1), 0)
        conditions.append(inside if high == 0 else inside * sizes.less_equal(inner[-1] + 1, size))
    filler = stage.element(source.value, ())
    return stage.guarded(conditions, lambda: stage.element(source.input, inner), filler)


def _border(source: Border, index: Sizes, stage: Stage) -> ir.Value:
    """As stored, since the inside keeps whatever bits it had."""
    inside = sizes.product(
        sizes.less_equal(low, at) * (1 if high == 0 else sizes.less_equal(at + 1, size - high))
        for at, size, low, high in zip(index, source.shape, source.low, source.high, strict=True)
    )
    kept = stage.operand(stage.kernel.out, index)
    filler = scalars.to_memory(stage.element(source.value, ()), source.value.dtype)
    return stage.either(inside, lambda: kept, lambda: filler, kept.type)


@element_rule
def _pack(source: Pack, index: Sizes, stage: Stage) -> ir.Value:
    inner, size = source.layout.logical_index(index), source.input.shape[source.axis]
    if size % source.block == 0:
        return stage.element(source.input, inner)
    inside = sizes.less_equal(inner[source.axis] + 1, size)
    zero = constant(0, scalars.register_type(source.input.dtype))
    if _is_transposing(source):
        # Behind a test, the elements would be gathered one by one.
        last = sizes.minimum(inner[source.axis], size - 1)
        at = *inner[: source.axis], last, *inner[source.axis + 1 :]
        return select(stage.condition(inside), stage.element(source.input, at), zero)
    return stage.guarded([inside], lambda: stage.element(source.input, inner), zero)


def _is_transposing(source: Pack) -> bool:
    x = source.input
    is_stored = walk.defining(unviewed(x).value) is None and x.dtype == dtypes.FLOAT32
    return is_stored and stride_along(x, source.order[-1]) == 1 and source.order[-1] != source.axis


@element_rule
def _gather(source: Gather, index: Sizes, stage: Stage) -> ir.Value:
    first, end = source.axis, source.axis + source.indices.rank
    size = source.data.shape[source.axis]

    def chosen() -> ir.Value:
        is_byte = source.indices.dtype == dtypes.UINT8
        cast = "arith.index_castui" if is_byte else "arith.index_cast"
        wanted = convert(cast, stage.element(source.indices, index[first:end]), ir.IndexType.get())
        if not (is_byte and sizes.at_most(Lookup.ENTRIES, size)):
            wanted = op("arith.maxsi", op("arith.minsi", wanted, stage.write(size - 1)), 0)
        at = Symbol("gathered", wanted, limit=size).expr
        return stage.element(source.data, (*index[:first], at, *index[end:]))

    zero = constant(0, scalars.register_type(source.data.dtype))
    return stage.guarded([sizes.less_equal(1, size)], chosen, zero)


def _combined(
    kind: str, x: Tensor, at: Sequence[Size], over: Sequence[Axis], stage: Stage
) -> ir.Value:
    wide = dtypes.working_type(x.dtype)
    total = stage.reduce(
        kind, wide, over, lambda inner: scalars.to_memory(inner.element(x, at), wide)
    )
    return scalars.rounded(scalars.from_memory(total(stage), wide), x.dtype)


@element_rule
def _reduce(source: Reduce, index: Sizes, stage: Stage) -> ir.Value:
    x = source.input
    over = summed_axes([x.shape[axis] for axis in source.axes])
    summed, kept = iter(counters(over)), iter(index)
    at = [next(summed if axis in source.axes else kept) for axis in range(x.rank)]
    return _combined(source.kind, x, at, over, stage)


def _tapped(index: Sizes, taps: Sequence[Axis], source: Window | Conv) -> list[Size]:
    axes = zip(index, counters(taps), source.strides, source.dilations, strict=True)
    return [at * stride + tap * dilation for at, tap, stride, dilation in axes]


@element_rule
def _window(source: Window, index: Sizes, stage: Stage) -> ir.Value:
    x, taps = source.input, summed_axes(source.window)
    at = _tapped(index, taps, source)
    at = [sizes.substitute(each, {tap: 0 for tap in taps if tap.extent == 1}) for each in at]
    over = [tap for tap in taps if tap.extent != 1]
    return _combined(source.kind, x, at, over, stage)


@element_rule
def _contract(source: Contract, index: Sizes, stage: Stage) -> ir.Value:
    left, right, result = source.labels()
    over = summed_axes([source.extents()[label] for label in source.summed()])
    at = dict(zip([*result, *source.summed()], index + counters(over), strict=True))

    def operands(inner: Stage) -> list[ir.Value]:
        operands = (source.lhs, left), (source.rhs, right)
        return [inner.element(x, [at[label] for label in labels]) for x, labels in operands]

    dtype = source.lhs.dtype
    return scalars.rounded(stage.sum_of_products(dtype, over, operands)(stage), dtype)


@element_rule
def _conv(source: Conv, index: Sizes, stage: Stage) -> ir.Value:
    batch, feature, *position = index
    features, depth, *window = source.weights.shape
    *taps, channel = over = summed_axes([*window, depth])
    group = feature // (features // source.groups) if source.groups > 1 else 0

    def operands(inner: Stage) -> list[ir.Value]:
        at = batch, group * depth + channel.expr, *_tapped(tuple(position), taps, source)
        weight = feature, channel.expr, *counters(taps)
        return [inner.element(source.input, at), inner.element(source.weights, weight)]

    dtype = source.input.dtype
    return scalars.rounded(stage.sum_of_products(dtype, over, operands)(stage), dtype)
