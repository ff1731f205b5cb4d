"""Turns functions of the `gpu` dialect into ones that emulator.c runs, once for each thread."""

import math
from pathlib import Path

from mlir import ir
from mlir.dialects import llvm, vector

from dlcomp.dialects.core import functions, locations, walk
from dlcomp.dialects.symbolic import emit, index_constant
from dlcomp.lowering.emit import (
    compare,
    convert,
    element_bytes,
    integer_type,
    move_operations,
    op,
    select,
)
from dlcomp.lowering.gpu import grid
from dlcomp.lowering.gpu.device_module import make_plain
from dlcomp.lowering.gpu.outlining import MODULE, device_functions, padded_bytes
from dlcomp.lowering.host import abi
from dlcomp.lowering.toolchain import object_code
from dlcomp.lowering.toolchain.tools import compile_c, link_with_c
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.pipeline import Step, run_pipeline
from dlcomp.passes.infra.registry import register_pass
from dlcomp.target.cpu import Target

SOURCES = [Path(__file__).with_name(x) for x in ("emulator.c", "emulated_driver.c")]
_POSITIONS = ["gpu.thread_id", "gpu.block_id", "gpu.block_dim", "gpu.grid_dim"]


@register_pass("emulate-gpu")
def emulate_gpu(module: ir.Operation) -> None:
    """Has the emulator check each access of the `gpu.module`, and do its barriers and warp ops."""
    run_pipeline(ir.SymbolTable(module)[MODULE].operation, [Step("fold-memref-alias-ops")])
    kernels = device_functions(module)
    emulation = _Emulation(make_plain(module, [*map(functions.name_of, kernels)]))
    for kernel in kernels:
        with kernel.location:
            emulation.convert(kernel)


def to_library(device: ir.Module, target: Target) -> bytes:
    """With the emulator in it, which stands in for the driver too."""
    own = [compile_c(source, "-O2", "-c", "-U_FORTIFY_SOURCE") for source in SOURCES]
    return link_with_c(object_code.machine_code(device, target), *own)


class _Emulation:
    def __init__(self, module: ir.Operation) -> None:
        self.module, self.runtime = module, abi.Runtime(module, "dlcomp_emulated_")
        self.sites: dict[str, str] = {}
        self.barriers = 0

    def convert(self, kernel: ir.Operation) -> None:
        with ir.InsertionPoint(kernel):
            self.function = functions.create(functions.name_of(kernel), [abi.pointer_type()])
        old, new, operations = walk.body(kernel), walk.body(self.function), walk.nested(kernel)
        self.names: dict[ir.Value, str] = {}
        for value in filter(grid.is_shared, walk.values_within(kernel)):
            value.set_type(
                ir.MemRefType.get(value.type.shape, value.type.element_type, value.type.layout)
            )
        with ir.InsertionPoint(new):
            self._pass_arguments(list(old.arguments), new.arguments[0])
        move_operations(old, new)
        erase(kernel)
        for operation in operations:
            with ir.InsertionPoint(operation), operation.location:
                results = self._results(operation)
            if results is not None:
                for before, after in zip(operation.results, results, strict=True):
                    before.replace_all_uses_with(after)
                erase(operation)

    def _pass_arguments(self, arguments: list[ir.Value], parameters: ir.Value) -> None:
        """The parameters come as cuLaunchKernel has them, and the shared buffers after those."""
        offset = 0
        for number, argument in enumerate(arguments):
            if isinstance(to := argument.type, ir.MemRefType):
                data = self.runtime.call("shared", offset, to=abi.pointer_type()).result
                value = abi.buffer_at(data, to)
                self.names[grid.root_of(value)] = f"shared buffer {len(self.names)}"
                offset += padded_bytes(to)
            else:
                value = abi.load(
                    abi.load(abi.offset(parameters, number * abi.WORD), abi.pointer_type()), to
                )
            argument.replace_all_uses_with(value)

    def _results(self, operation: ir.Operation) -> list[ir.Value] | None:
        name, operands, call = operation.name, list(operation.operands), self.runtime.call
        if name in _POSITIONS:
            which = 3 * _POSITIONS.index(name) + grid.axis_of(operation)
            found = call("position", which, to=integer_type(64)).result
            return [convert("arith.index_cast", found, ir.IndexType.get())]
        if name in ("gpu.barrier", "gpu.shuffle", "nvgpu.mma.sync"):
            self.barriers += 1  # Each must be told from every other.
            site = self._site(f"{name} {self.barriers}", operation)
            if name == "gpu.barrier":
                call("barrier", site)
                return []
            if name == "gpu.shuffle":
                found = call("shuffle", site, *operands[:2], to=integer_type(32)).result
                return [found, compare("eq", found, found)]
            return [self._mma(site, operands)]
        if name == "gpu.return":
            ir.Operation.create("func.return")
            return []
        for buffer, writes in grid.accessed(operation) if name != "memref.copy" else ():
            self._check(operation, buffer, writes)
        return None

    def _check(self, access: ir.Operation, buffer: ir.Value, writes: bool) -> None:
        value, index = (
            access.operands[0] if writes else access.result,
            list(access.operands)[1 + writes :],
        )
        count = math.prod(value.type.shape) if isinstance(value.type, ir.VectorType) else 1
        flat, length = index_constant(0), index_constant(1)
        for axis, at in enumerate(index):
            size = emit("memref.dim", buffer, index_constant(axis))
            flat, length = (
                op("arith.addi", op("arith.muli", flat, size), at),
                op("arith.muli", length, size),
            )
            flat = select(compare("ult", at, size), flat, -1) if axis else flat
        site = self._site(self.names.get(grid.root_of(buffer), "a buffer"), access)
        sizes = flat, count, length, element_bytes(buffer.type)
        self.runtime.call("write" if writes else "read", site, abi.data_of(buffer), *sizes)

    def _mma(self, site: ir.Value, fragments: list[ir.Value]) -> ir.Value:
        """They are handed over as float32, one after the other."""
        wide, place = ir.F32Type.get(), abi.stack_slot(self.function, ir.F32Type.get(), 16)
        cells = [(x, [i, j]) for x in fragments for i in range(x.type.shape[0]) for j in (0, 1)]
        for number, (fragment, index) in enumerate(cells):
            value = vector.extract(fragment, [], index)
            value = value if value.type == wide else convert("arith.extf", value, wide)
            abi.store(value, abi.offset(place, 4 * number))
        self.runtime.call("mma", site, place)
        total = fragments[-1]
        for number, (_, index) in list(enumerate(cells))[-4:]:
            total = vector.insert(abi.load(abi.offset(place, 4 * number), wide), total, [], index)
        return total

    def _site(self, what: str, operation: ir.Operation) -> ir.Value:
        """The address of a text that names it in a report."""
        place = locations.describe(operation.location)
        text = f"{what} at {place}" if place else what
        if text not in self.sites:
            self.sites[text] = f"site{len(self.sites)}"
            data = text.encode() + b"\0"
            to = ir.Type.parse(f"!llvm.array<{len(data)} x i8>")
            with ir.InsertionPoint.at_block_begin(walk.body(self.module)):
                linkage = ir.Attribute.parse("#llvm.linkage<internal>")
                llvm.GlobalOp(
                    to, self.sites[text], linkage, constant=True, value=ir.StringAttr.get(data)
                )
        name = ir.FlatSymbolRefAttr.get(self.sites[text])
        return emit("llvm.mlir.addressof", to=abi.pointer_type(), global_name=name)
