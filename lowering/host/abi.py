"""Calls of the C runtime, and the way between memrefs and the pointers that it deals in."""

from collections.abc import Iterator, Sequence

from mlir import ir
from mlir.dialects import llvm

from dlcomp.dialects.core import DYNAMIC, fill_dynamic, functions, walk
from dlcomp.dialects.symbolic import emit
from dlcomp.lowering.emit import constant, convert, element_bytes, integer_type, op

WORD = 8
"""The bytes of a pointer or a size."""
_ALLOCATED, _ALIGNED, _OFFSET, _SIZES, _STRIDES = range(5)
"""The fields of a memref's descriptor. The first is null unless the memory is a counted block."""


def pointer_type() -> ir.Type:
    return llvm.PointerType.get()


def word(value: int | ir.Value) -> ir.Value:
    """An int or an `index`, as an `i64`."""
    if isinstance(value, int):
        return constant(value, integer_type(64))
    return (
        value
        if value.type == integer_type(64)
        else convert("arith.index_cast", value, integer_type(64))
    )


class Runtime:
    """Declares each function of `runtime/abi.h` in the module when it is first called."""

    def __init__(self, module: ir.Operation, prefix: str = "dlcomp_rt_") -> None:
        self.module, self.prefix = module, prefix
        self.declared: set[str] = set()

    def call(self, name: str, *operands: int | ir.Value, to: ir.Type | None = None) -> ir.Operation:
        name, results = self.prefix + name, [] if to is None else [to]
        values = [
            word(x) if isinstance(x, int) or isinstance(x.type, ir.IndexType) else x
            for x in operands
        ]
        if name not in self.declared:
            self.declared.add(name)
            made = functions.declare(self.module, name, [value.type for value in values], results)
            if name == self.prefix + "poll_task":
                _keep_out_of_the_way(made)
        return functions.call(name, values, results)


def _keep_out_of_the_way(declaration: ir.Operation) -> None:
    """A loop that calls it now and then may still keep what it loads in registers."""
    effects = "other = none, argMem = none, inaccessibleMem = readwrite"
    effects += ", errnoMem = none, targetMem0 = none, targetMem1 = none"
    attributes = declaration.attributes
    attributes["passthrough"] = functions.strings(["cold"])
    attributes["memory_effects"] = ir.Attribute.parse(f"#llvm.memory_effects<{effects}>")


def llvm_type(value_type: ir.Type) -> ir.Type:
    """What upstream's conversion to the LLVM dialect makes of a type."""
    if isinstance(value_type, ir.MemRefType):
        shape = (
            [ir.Type.parse(f"!llvm.array<{value_type.rank} x i64>")] * 2 if value_type.rank else []
        )
        return llvm.StructType.get_literal(
            [pointer_type(), pointer_type(), integer_type(64), *shape]
        )
    return integer_type(64) if isinstance(value_type, ir.IndexType) else value_type


def reinterpret(value: ir.Value, to: ir.Type) -> ir.Value:
    """Between a type and its `llvm_type`. The cast disappears in the conversion."""
    return value if value.type == to else emit("builtin.unrealized_conversion_cast", value, to=to)


def insert(aggregate: ir.Value, value: ir.Value, *position: int) -> ir.Value:
    at = ir.DenseI64ArrayAttr.get(position)
    return emit("llvm.insertvalue", aggregate, value, to=aggregate.type, position=at)


def extract(aggregate: ir.Value, to: ir.Type, *position: int) -> ir.Value:
    return emit("llvm.extractvalue", aggregate, to=to, position=ir.DenseI64ArrayAttr.get(position))


def offset(pointer: ir.Value, count: int | ir.Value) -> ir.Value:
    """`pointer` plus `count` bytes."""
    return emit(
        "llvm.getelementptr",
        pointer,
        word(count),
        to=pointer_type(),
        rawConstantIndices=ir.DenseI32ArrayAttr.get([-(2**31)]),
        elem_type=ir.TypeAttr.get(integer_type(8)),
    )


def load(pointer: ir.Value, to: ir.Type) -> ir.Value:
    return emit("llvm.load", pointer, to=to)


def store(value: ir.Value, pointer: ir.Value) -> None:
    ir.Operation.create("llvm.store", operands=[value, pointer])


def stack_slot(function: ir.Operation, element: ir.Type, count: int = 1) -> ir.Value:
    """At the function's start, since one in a loop would grow the stack."""
    with ir.InsertionPoint.at_block_begin(walk.body(function)):
        return emit(
            "llvm.alloca", word(count), to=pointer_type(), elem_type=ir.TypeAttr.get(element)
        )


def buffer_at(
    data: ir.Value,
    to: ir.MemRefType,
    dynamic: Sequence[ir.Value] = (),
    block: ir.Value | None = None,
) -> ir.Value:
    """`block` is the counted block that `data` lies in, if any."""
    shape = fill_dynamic(to.shape, dynamic)
    descriptor = emit("llvm.mlir.poison", to=llvm_type(to))
    block = emit("llvm.mlir.zero", to=pointer_type()) if block is None else block
    for field, value in ((_ALLOCATED, block), (_ALIGNED, data), (_OFFSET, word(0))):
        descriptor = insert(descriptor, value, field)
    stride: int | ir.Value = 1
    for axis in reversed(range(to.rank)):
        descriptor = insert(descriptor, word(shape[axis]), _SIZES, axis)
        descriptor = insert(descriptor, word(stride), _STRIDES, axis)
        if axis > 0:
            stride = _times(stride, shape[axis])
    return reinterpret(descriptor, to)


def _times(left: int | ir.Value, right: int | ir.Value) -> int | ir.Value:
    if isinstance(left, int) and isinstance(right, int):
        return left * right
    return op("arith.muli", word(left), word(right))


def passed_types(value_type: ir.Type) -> list[ir.Type]:
    """A contiguous buffer goes to a kernel or a task as its data and its dynamic sizes.

    The rest of a descriptor follows from those, and would be most of the code of a call.
    """
    if not is_contiguous(value_type):
        return [llvm_type(value_type)]
    return [pointer_type(), *[integer_type(64)] * value_type.shape.count(DYNAMIC)]


def take_apart(value: ir.Value) -> list[ir.Value]:
    """Gives values of the `passed_types`."""
    whole = reinterpret(value, llvm_type(value.type))
    if not is_contiguous(value.type):
        return [whole]
    axes = (axis for axis, size in enumerate(value.type.shape) if size == DYNAMIC)
    data = extract(whole, pointer_type(), _ALIGNED)
    return [data, *(extract(whole, integer_type(64), _SIZES, axis) for axis in axes)]


def put_together(to: ir.Type, passed: Iterator[ir.Value]) -> ir.Value:
    """Takes what it uses off the front of `passed`."""
    first, *dynamic = (next(passed) for _ in passed_types(to))
    return buffer_at(first, to, dynamic) if is_contiguous(to) else reinterpret(first, to)


def is_contiguous(value_type: ir.Type) -> bool:
    if not isinstance(value_type, ir.MemRefType):
        return False
    return bool(value_type == ir.MemRefType.get(value_type.shape, value_type.element_type))


def bytes_of(buffer: ir.Value) -> ir.Value:
    count = word(element_bytes(buffer.type))
    for size in sizes_of(buffer):
        count = op("arith.muli", count, size)
    return count


def as_bytes(buffer: ir.Value, to: ir.MemRefType) -> ir.Value:
    return buffer_at(data_of(buffer), to, [bytes_of(buffer)], block_of(buffer))


def block_of(buffer: ir.Value) -> ir.Value:
    return extract(reinterpret(buffer, llvm_type(buffer.type)), pointer_type(), _ALLOCATED)


def data_of(buffer: ir.Value) -> ir.Value:
    return extract(reinterpret(buffer, llvm_type(buffer.type)), pointer_type(), _ALIGNED)


def address_of(buffer: ir.Value, index: Sequence[ir.Value]) -> ir.Value:
    descriptor, number = reinterpret(buffer, llvm_type(buffer.type)), integer_type(64)
    count = extract(descriptor, number, _OFFSET)
    for axis, at in enumerate(index):
        step = op("arith.muli", word(at), extract(descriptor, number, _STRIDES, axis))
        count = op("arith.addi", count, step)
    return offset(data_of(buffer), op("arith.muli", count, element_bytes(buffer.type)))


def sizes_of(buffer: ir.Value) -> list[ir.Value]:
    descriptor = reinterpret(buffer, llvm_type(buffer.type))
    axes = range(ir.MemRefType(buffer.type).rank)
    return [extract(descriptor, integer_type(64), _SIZES, axis) for axis in axes]
