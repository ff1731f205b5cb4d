"""Calls the runtime where a script hands its buffers to a plugin's device."""

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.dlgraph.offload import Offload
from dlcomp.lowering.emit import integer_type
from dlcomp.lowering.host import abi
from dlcomp.passes.infra.effects import erase


def describe_buffers(kernel: ir.Operation) -> tuple[int, ir.Value] | None:
    """Replaces the op by words: for each buffer its address, type, rank and sizes."""
    if not functions.is_script(kernel) or not (found := walk.nested(kernel, Offload.name)):
        return None
    words: list[int | ir.Value] = []
    with ir.InsertionPoint(operation := found[0]), operation.location:
        for buffer, code in zip(walk.body(kernel).arguments, operation.attributes["types"]):
            words += [abi.data_of(buffer), code.value, buffer.type.rank, *abi.sizes_of(buffer)]
        slot = abi.stack_slot(kernel, integer_type(64), len(words))
        for number, word in enumerate(words):
            is_address = isinstance(word, ir.Value) and word.type == abi.pointer_type()
            abi.store(word if is_address else abi.word(word), abi.offset(slot, number * abi.WORD))
    erase(operation)
    return len(words), slot
