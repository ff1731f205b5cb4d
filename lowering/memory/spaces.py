"""Memory spaces: tensors name theirs by an encoding, and buffers by their type."""

from mlir import ir

from dlcomp.dialects.core import DYNAMIC, functions, walk
from dlcomp.dialects.symbolic import emit, index_constant
from dlcomp.lowering.memory.views import is_buffer
from dlcomp.passes.infra.registry import register_pass


def moved(tensor: ir.Value, to: ir.Type) -> ir.Value:
    """`tensor` as a `to`, which may be in another space. Bufferization makes a copy of that."""
    source, wanted = ir.RankedTensorType(tensor.type), ir.RankedTensorType(to)
    placed = ir.RankedTensorType.get(source.shape, source.element_type, wanted.encoding)
    if placed != source:
        axes = [index_constant(axis) for axis, size in enumerate(source.shape) if size == DYNAMIC]
        room = emit("tensor.empty", *(emit("tensor.dim", tensor, i) for i in axes), to=placed)
        tensor = emit("bufferization.materialize_in_destination", tensor, room)
    return tensor if source.shape == wanted.shape else emit("tensor.cast", tensor, to=to)


@register_pass("merge-memory-spaces")
def merge_memory_spaces(root: ir.Operation) -> None:
    """Takes the memory space out of each buffer's type, for a target that has only one."""
    for function in functions.definitions(root):
        for value in walk.values_within(function):
            if is_buffer(value) and (old := ir.MemRefType(value.type)).memory_space is not None:
                value.set_type(ir.MemRefType.get(old.shape, old.element_type, old.layout))
        take_type_from_body(function)


def take_type_from_body(function: ir.Operation) -> None:
    block = walk.body(function)
    results = [value.type for value in walk.terminator(block).operands]
    functions.set_type(function, [argument.type for argument in block.arguments], results)
