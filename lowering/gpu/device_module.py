"""The nested module in which the device's functions reach the LLVM dialect, beside the host's."""

from collections.abc import Mapping

from mlir import ir

from dlcomp.dialects.attributes import DEVICE_KERNELS, DYNAMIC_SHARED
from dlcomp.dialects.core import functions, walk
from dlcomp.lowering.emit import move_operations
from dlcomp.lowering.gpu.outlining import MODULE
from dlcomp.passes.infra.effects import erase


def make_plain(module: ir.Operation, kernels: Mapping[str, int]) -> ir.Operation:
    """Puts a `builtin.module` in the place of the `gpu.module`.

    The host launches `kernels` by position, each with so many bytes of dynamic shared memory.
    """
    old = ir.SymbolTable(module)[MODULE].operation
    attributes = {
        "sym_name": ir.StringAttr.get(MODULE),
        DEVICE_KERNELS: functions.strings([*kernels]),
    }
    attributes[DYNAMIC_SHARED] = ir.DenseI64ArrayAttr.get([*kernels.values()])
    new = ir.Operation.create(
        "builtin.module", [], [], attributes, regions=1, ip=ir.InsertionPoint(old)
    )
    move_operations(walk.body(old), new.regions[0].blocks.append())
    erase(old)
    del module.attributes["gpu.container_module"]
    return new


def take_out(module: ir.Module) -> tuple[ir.Module, dict[str, int]]:
    """Leaves the host's code. Gives the device's, and its kernels as `make_plain` took them."""
    with module.context, ir.Location.unknown():
        nested, alone = ir.SymbolTable(module.operation)[MODULE].operation, ir.Module.create()
        names = functions.read_strings(nested.attributes[DEVICE_KERNELS])
        kernels = dict(zip(names, nested.attributes[DYNAMIC_SHARED]))
        move_operations(walk.body(nested), alone.body)
        erase(nested)
    return alone, kernels
