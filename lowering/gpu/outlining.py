"""Makes each launch a `gpu.func`, which takes pointers and numbers."""

import math

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.core.locations import LocatedError
from dlcomp.lowering.emit import element_bytes, move_operations
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.host import abi
from dlcomp.lowering.host.tasks import recompute_or_capture, replace_within
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass
from dlcomp.runtime.program import DEVICE_ALIGNMENT
from dlcomp.target.gpus import gpu_of

MODULE = "kernels"


@register_pass("outline-launches")
def outline_launches(module: ir.Operation, *, target: str = "cuda:sm_80") -> None:
    """Moves the body of each launch to a function of one `gpu.module`."""
    grid.load_dialects()
    if MODULE in ir.SymbolTable(module):
        return
    module.attributes["gpu.container_module"] = ir.UnitAttr.get()
    with ir.InsertionPoint(walk.body(module)):
        name = {"sym_name": ir.StringAttr.get(MODULE)}
        kernels = (
            ir.Operation.create("gpu.module", attributes=name, regions=1).regions[0].blocks.append()
        )
    for function in functions.definitions(module):
        stem = "".join(
            x if x.isascii() and x.isalnum() else "_" for x in functions.name_of(function)
        )
        for launch in walk.nested(function, grid.LAUNCH):
            with launch.location:
                _check_room(launch, gpu_of(target).shared_bytes)
                _outline(launch, f"{stem}_launch{len(kernels.operations)}", kernels)


def _outline(launch: ir.Operation, name: str, kernels: ir.Block) -> None:
    function = ir.Operation.create("gpu.func", regions=1, ip=ir.InsertionPoint(kernels))
    erase(walk.terminator(walk.body(launch)))
    move_operations(walk.body(launch), body := function.regions[0].blocks.append())
    ir.Operation.create("gpu.return", ip=ir.InsertionPoint(body))
    captured = recompute_or_capture(function, walk.captures(function))
    types = [to for value in captured for to in abi.passed_types(value.type)]
    passed = iter([body.add_argument(to, launch.location) for to in types])
    with ir.InsertionPoint.at_block_begin(body):
        for value in captured:
            replace_within(function, value, abi.put_together(value.type, passed))
    shared = _shared_buffers(function)
    aligned = [ir.DictAttr.get({"llvm.align": integer(_alignment(x))}) for x in shared]
    for allocation in shared:
        allocation.result.replace_all_uses_with(
            body.add_argument(allocation.result.type, allocation.location)
        )
        erase(allocation)

    threads = [x.owner.attributes["value"].value for x in list(launch.operands)[3:6]]
    functions.set_type(function, types, [])
    for key, value in {
        "sym_name": ir.StringAttr.get(name),
        "gpu.kernel": ir.UnitAttr.get(),
        "known_block_size": ir.DenseI32ArrayAttr.get(threads),
        "workgroup_attributions": integer(len(shared)),
        "workgroup_attrib_attrs": ir.ArrayAttr.get(aligned),
    }.items():
        function.attributes[key] = value
    if grid.RESIDENT in launch.attributes:
        function.attributes[grid.RESIDENT] = launch.attributes[grid.RESIDENT]
    with ir.InsertionPoint(launch):
        operands = [x for value in captured for x in abi.take_apart(value)]
        segments = ir.DenseI32ArrayAttr.get([0, *[1] * 6, 0, 0, 0, 0, len(operands), 0])
        attributes = {
            "kernel": ir.SymbolRefAttr.get([MODULE, name]),
            "operandSegmentSizes": segments,
        }
        ir.Operation.create("gpu.launch_func", [], [*launch.operands, *operands], attributes)
    erase(launch)


def _shared_buffers(root: ir.Operation) -> list[ir.Operation]:
    """The most aligned come first, so that there are no gaps."""
    found = (x for x in walk.nested(root, "memref.alloc") if grid.is_shared(x.result))
    return sorted(found, key=_alignment, reverse=True)


def _alignment(allocation: ir.Operation) -> int:
    attributes = allocation.attributes
    return int(attributes["alignment"].value) if "alignment" in attributes else DEVICE_ALIGNMENT


def padded_bytes(to: ir.MemRefType) -> int:
    return -(-math.prod(to.shape) * element_bytes(to) // DEVICE_ALIGNMENT) * DEVICE_ALIGNMENT


def _check_room(launch: ir.Operation, room: int) -> None:
    shared = _shared_buffers(launch)
    if (total := sum(padded_bytes(x.result.type) for x in shared)) > room:
        largest = max(shared, key=lambda x: padded_bytes(x.result.type))
        raise LocatedError(
            largest.location,
            f"a block needs {total} bytes of shared memory, and has {room}",
            "use smaller tiles, or allocate the buffer outside the loops of blocks",
        )


def device_functions(module: ir.Operation) -> list[ir.Operation]:
    return walk.nested(ir.SymbolTable(module)[MODULE].operation, "gpu.func")
