"""Makes a model call its kernels through a table, so that each can be tried in its place."""

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.lowering.host import abi
from dlcomp.lowering.host.manifest import Manifest, Port
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass
from dlcomp.runtime.measuring.trials import TABLE
from dlcomp.runtime.program import entry_symbol


@register_pass("call-through-table")
def call_through_table(module: ir.Operation) -> None:
    """Removes the kernels. A last input has an address for each of their calls, for tuning."""
    manifest, kernels = Manifest.of(module), functions.kernels(module)
    if any(port.name == TABLE for port in manifest.inputs):
        return
    entry, names = (
        ir.SymbolTable(module)[entry_symbol(0)].operation,
        {*map(functions.name_of, kernels)},
    )
    calls = [x for x in walk.nested(entry, "func.call") if functions.callee_of(x) in names]
    with ir.InsertionPoint.at_block_begin(block := walk.body(entry)):
        pair = abi.offset(block.arguments[1], 2 * abi.WORD * len(manifest.inputs))
        table = abi.load(pair, abi.pointer_type())
    for number, call in enumerate(calls):
        with ir.InsertionPoint(call), call.location:
            address = abi.load(abi.offset(table, number * abi.WORD), abi.pointer_type())
            signature = ir.FunctionType.get([x.type for x in call.operands], [])
            callee = abi.reinterpret(address, signature)
            ir.Operation.create("func.call_indirect", operands=[callee, *call.operands])
        erase(call)
    for function in functions.definitions(module):
        if function != entry:
            erase(function)
    manifest.inputs.append(Port(TABLE, "i64", [len(calls)], None, [len(calls)]))
    manifest.attach(module)
