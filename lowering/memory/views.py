"""Builds buffers, and views of them. A view is contiguous, since kernels take nothing else."""

from collections.abc import Sequence

from mlir import ir

from dlcomp.dialects.core import DYNAMIC, Sizes, static_shape, walk
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.dltensor.memory import space_number
from dlcomp.dialects.symbolic import SizeWriter, emit, index_constant
from dlcomp.lowering.emit import integer_type
from dlcomp.passes.infra.effects import erase, is_pure

AS_BYTES = "builtin.unrealized_conversion_cast"
"""`memref.view` takes only bytes, and upstream has no op that gives a buffer's."""

VIEW_OPS = ("memref.cast", "memref.view", AS_BYTES)


def is_buffer(value: ir.Value) -> bool:
    return isinstance(value.type, ir.MemRefType)


def space_of(buffer: ir.Value) -> int:
    return space_number(ir.MemRefType(buffer.type).memory_space)


def buffer_type(shape: Sizes, element: ir.Type, space: int) -> ir.MemRefType:
    static = static_shape(shape)
    return ir.MemRefType.get(static, element, memory_space=integer(space))


def dynamic_sizes(to: ir.Type, shape: Sizes, writer: SizeWriter) -> list[ir.Value]:
    """The entries of `shape` for which the type `to` has a `?`."""
    static = ir.MemRefType(to).shape
    return writer.write_all(size for size, n in zip(shape, static, strict=True) if n == DYNAMIC)


def allocate(to: ir.Type, dynamic: Sequence[ir.Value]) -> ir.Value:
    segments = ir.DenseI32ArrayAttr.get([len(dynamic), 0])
    return emit("memref.alloc", *dynamic, to=to, operandSegmentSizes=segments)


def copy(source: ir.Value, destination: ir.Value) -> None:
    ir.Operation.create("memref.copy", operands=[source, destination])


def clone(buffer: ir.Value) -> ir.Value:
    axes = [axis for axis, n in enumerate(ir.MemRefType(buffer.type).shape) if n == DYNAMIC]
    fresh = allocate(buffer.type, [emit("memref.dim", buffer, index_constant(i)) for i in axes])
    copy(buffer, fresh)
    return fresh


def view(buffer: ir.Value, start: ir.Value, to: ir.Type, dynamic: Sequence[ir.Value]) -> ir.Value:
    """What begins `start` bytes into `buffer`, as a buffer of type `to`."""
    source = ir.MemRefType(buffer.type)
    if (source.rank, source.element_type) != (1, integer_type(8)):
        buffer = emit(
            AS_BYTES, buffer, to=buffer_type((DYNAMIC,), integer_type(8), space_of(buffer))
        )
    return emit("memref.view", buffer, start, *dynamic, to=to)


def underlying(buffer: ir.Value) -> ir.Value:
    """The buffer that begins where `buffer` does, and that `buffer` is a view of."""
    while (source := walk.defining(buffer)) is not None and source.name in VIEW_OPS:
        if source.name == "memref.view" and not _is_zero(source.operands[1]):
            break
        buffer = source.operands[0]
    return buffer


def _is_zero(index: ir.Value) -> bool:
    source = walk.defining(index)
    is_constant = source is not None and source.name == "arith.constant"
    return is_constant and ir.IntegerAttr(index.owner.attributes["value"]).value == 0


def remove_unused(function: ir.Operation) -> None:
    """Erases the buffers, views and sizes that nothing uses."""
    for operation in reversed(walk.nested(function)):
        is_harmless = operation.name in (*VIEW_OPS, "memref.alloc") or is_pure(operation)
        if is_harmless and not any(map(walk.is_used, operation.results)):
            erase(operation)
