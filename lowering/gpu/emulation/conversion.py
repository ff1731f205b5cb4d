"""Turns functions of the `gpu` dialect into ones that emulator.c runs, once for each thread."""

import math
from pathlib import Path

from mlir import ir
from mlir.dialects import llvm, vector

from dlcomp.dialects.core import functions, locations, walk
from dlcomp.dialects.symbolic import SizeWriter, emit, index_constant
from dlcomp.lowering.emit import (
    branch,
    compare,
    constant,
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
from dlcomp.passes.infra.pipeline import parse_pipeline, run_pipeline
from dlcomp.passes.infra.registry import register_pass
from dlcomp.target.cpu import Target

SOURCES = {
    x: Path(__file__).with_name(f"{x}.c") for x in ("emulator", "instructions", "driver", "cublas")
}
_PREPARATION = "fold-memref-alias-ops,arith-expand{include-bf16=true}"
_POSITIONS = ["gpu.thread_id", "gpu.block_id", "gpu.block_dim", "gpu.grid_dim"]
_COPIES, _PRODUCTS = 0, 1
_WGMMA_TYPES = ["f16", "bf16", "tf32"]
"""Both as in instructions.c."""


@register_pass("emulate-gpu")
def emulate_gpu(module: ir.Operation) -> None:
    """Has the emulator check each access of the `gpu.module`, and do its barriers and warp ops."""
    run_pipeline(ir.SymbolTable(module)[MODULE].operation, parse_pipeline(_PREPARATION))
    kernels = device_functions(module)
    emulation = _Emulation(make_plain(module, dict.fromkeys(map(functions.name_of, kernels), 0)))
    for kernel in kernels:
        with kernel.location:
            emulation.convert(kernel)


def to_library(device: ir.Module, target: Target) -> bytes:
    """With the emulator in it, which stands in for the driver too."""
    own = [compile_c(source, "-O2", "-c", "-U_FORTIFY_SOURCE") for source in SOURCES.values()]
    return link_with_c(object_code.machine_code(device, target), *own)


def _word(operation: ir.Operation, attribute: str) -> str:
    """The case of an enumeration."""
    return str(operation.attributes[attribute]).removesuffix(">").replace("<", " ").split()[-1]


class _Emulation:
    def __init__(self, module: ir.Operation) -> None:
        self.module, self.runtime = module, abi.Runtime(module, "dlcomp_emulated_")
        self.sites: dict[str, str] = {}
        self.meetings = 0

    def convert(self, kernel: ir.Operation) -> None:
        with ir.InsertionPoint(kernel):
            self.function = functions.create(functions.name_of(kernel), [abi.pointer_type()])
        old, new, operations = walk.body(kernel), walk.body(self.function), walk.nested(kernel)
        self.names: dict[ir.Value, str] = {}
        self.offsets: dict[ir.Value, int] = {}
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
                for before, after in zip(operation.results, results):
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
                self.offsets[value] = offset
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
        match name:
            case "gpu.return":
                ir.Operation.create("func.return")
            case "gpu.barrier":
                call("barrier", self._meeting(operation))
            case "gpu.shuffle":
                is_xor = int(_word(operation, "mode") == "xor")
                site = self._meeting(operation)
                found = call("shuffle", site, *operands[:2], is_xor, to=integer_type(32)).result
                return [found, compare("eq", found, found)]
            case "nvgpu.mma.sync":
                return [self._mma(self._meeting(operation), operands)]
            case "nvgpu.ldmatrix":
                return [self._ldmatrix(operation, *operands)]
            case "nvvm.wgmma.mma_async":
                return [self._wgmma(operation, *operands)]
            case "memref.extract_aligned_pointer_as_index":
                return [index_constant(self.offsets[operands[0]])]
            case "nvgpu.device_async_copy":
                self._copy(operation, *operands)
            case "nvgpu.device_async_create_group":
                call("commit", _COPIES)
            case "nvvm.wgmma.commit.group.sync.aligned":
                call("commit", _PRODUCTS)
            case "nvvm.cp.async.wait.group":
                call("wait", _COPIES, operation.attributes["n"].value)
            case "nvvm.wgmma.wait.group.sync.aligned":
                call("wait", _PRODUCTS, operation.attributes["group"].value)
            case "nvvm.wgmma.fence.aligned" | "nvvm.fence.proxy":
                pass
            case _:
                for buffer, writes in grid.accessed(operation) if name != "memref.copy" else ():
                    self._check_access(operation, buffer, writes)
                return None
        return []

    def _meeting(self, operation: ir.Operation) -> ir.Value:
        """The site of an op that threads reach together. Each must be told from every other."""
        self.meetings += 1
        return self._site(f"{operation.name} {self.meetings}", operation)

    def _check_access(self, access: ir.Operation, buffer: ir.Value, writes: bool) -> None:
        value, attributes = access.operands[0] if writes else access.result, access.attributes
        count = math.prod(value.type.shape) if isinstance(value.type, ir.VectorType) else 1
        alignment = attributes["alignment"].value if "alignment" in attributes else 0
        self._check(access, buffer, list(access.operands)[1 + writes :], count, alignment, writes)

    def _check(
        self,
        access: ir.Operation,
        buffer: ir.Value,
        index: list[ir.Value],
        count: int,
        alignment: int,
        writes: bool = False,
    ) -> None:
        flat, length = index_constant(0), index_constant(1)
        for axis, at in enumerate(index):
            size = emit("memref.dim", buffer, index_constant(axis))
            flat, length = (
                op("arith.addi", op("arith.muli", flat, size), at),
                op("arith.muli", length, size),
            )
            flat = select(compare("ult", at, size), flat, -1) if axis else flat
        site = self._site(self.names.get(grid.root_of(buffer), "a buffer"), access)
        width = element_bytes(buffer.type)
        sizes = flat, count, length, width, alignment or width
        self.runtime.call("write" if writes else "read", site, abi.data_of(buffer), *sizes)

    def _copy(
        self,
        copy: ir.Operation,
        to: ir.Value,
        at: ir.Value,
        source: ir.Value,
        start: ir.Value,
        read: ir.Value | None = None,
    ) -> None:
        count, width = copy.attributes["dstElements"].value, element_bytes(to.type)
        read = index_constant(count) if read is None else read

        def check_source() -> list[ir.Value]:
            self._check(copy, source, [start], count, count * width)
            return []

        branch(SizeWriter(), compare("ne", read, 0), [], check_source)
        self._check(copy, to, [at], count, count * width, writes=True)
        ends = abi.address_of(to, [at]), abi.address_of(source, [start])
        site = self._site(self.names[grid.root_of(to)], copy)
        self.runtime.call("copy", site, *ends, count, read, width)

    def _ldmatrix(self, load: ir.Operation, buffer: ir.Value, at: ir.Value) -> ir.Value:
        to, pairs = load.result.type, abi.stack_slot(self.function, integer_type(128))
        self._check(load, buffer, [at], 8, 16)
        shape = to.shape[0], int(load.attributes["transpose"].value)
        self.runtime.call(
            "ldmatrix", self._meeting(load), abi.address_of(buffer, [at]), pairs, *shape
        )
        rows = ir.VectorType.get([2], to.element_type)
        loaded = constant(0, to)
        for number in range(to.shape[0]):
            loaded = vector.insert(
                abi.load(abi.offset(pairs, 4 * number), rows), loaded, [], [number]
            )
        return loaded

    def _wgmma(self, product: ir.Operation, sums: ir.Value, *descriptors: ir.Value) -> ir.Value:
        abi.store(sums, place := abi.stack_slot(self.function, sums.type))
        self.runtime.call(
            "wgmma",
            self._meeting(product),
            place,
            *descriptors,
            2 * len(llvm.StructType(sums.type).body),
            _WGMMA_TYPES.index(_word(product, "typeA")),
            int(_word(product, "layoutA") == "col"),
            int(_word(product, "layoutB") == "row"),
            int(_word(product, "scaleD") == "one"),
        )
        return abi.load(place, sums.type)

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
