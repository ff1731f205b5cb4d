"""Turns each call of a script on tensors into a call of a kernel on their buffers."""

from mlir import ir

from dlcomp.dialects.attributes import KERNEL, ROLE
from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.dlgraph import scripts
from dlcomp.dialects.symbolic import emit
from dlcomp.lowering.memory import views
from dlcomp.lowering.memory.roles import Role
from dlcomp.passes.infra.effects import erase


def call_on_buffers(module: ir.Operation) -> None:
    """Tensors must have their memory types by now. What is not called any more is removed."""
    if not (unused := {functions.name_of(x): x for x in functions.scripts(module)}):
        return
    symbols = ir.SymbolTable(module)
    for call in filter(scripts.is_call, walk.nested(module, "func.call")):
        name, written = scripts.called_by(call), scripts.written_by(call)
        with ir.InsertionPoint(call), call.location:
            passed = [_as_buffer(x, number in written) for number, x in enumerate(call.operands)]
            functions.call(name, passed).attributes[KERNEL] = ir.UnitAttr.get()
            marks = {"restrict": ir.UnitAttr.get(), "writable": ir.UnitAttr.get()}
            for result, number in zip(call.results, written, strict=True):
                tensor = emit("bufferization.to_tensor", passed[number], to=result.type, **marks)
                result.replace_all_uses_with(tensor)
        erase(call)
        _mark_as_kernel(symbols[name].operation, written)
        unused.pop(name, None)
    for member in walk.operations(walk.body(module)):
        if functions.is_script(member) and not functions.definitions(member):
            erase(member)
    for script in unused.values():
        erase(script)


def _as_buffer(operand: ir.Value, is_written: bool) -> ir.Value:
    if not isinstance(operand.type, ir.RankedTensorType):
        return operand
    to = ir.MemRefType.get(operand.type.shape, operand.type.element_type)
    source = walk.defining(operand)
    if is_written and source is not None and source.name == "tensor.empty":
        return views.allocate(to, list(source.operands))
    given = emit("bufferization.to_buffer", operand, to=to, read_only=ir.UnitAttr.get())
    # `elide-copies` removes the copy if nothing else needs the tensor.
    return views.clone(given) if is_written else given


def _mark_as_kernel(script: ir.Operation, written: list[int]) -> None:
    script.attributes[KERNEL] = ir.UnitAttr.get()
    ports = [
        functions.port_attributes(script, "arg", number)
        | {ROLE: ir.StringAttr.get(Role.INOUT if number in written else Role.IN)}
        for number in range(len(walk.body(script).arguments))
    ]
    functions.set_port_attributes(script, "arg", ports)
