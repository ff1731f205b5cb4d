"""Makes the host's code call the runtime for launches, and for all that touches device memory."""

from mlir import ir

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.locations import LocatedError
from dlcomp.dialects.symbolic import emit
from dlcomp.lowering.emit import element_bytes, integer_type, op
from dlcomp.lowering.gpu.outlining import device_functions
from dlcomp.lowering.host import abi
from dlcomp.lowering.to_linalg.gemm import gemms
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.registry import register_pass
from dlcomp.runtime.program import entry_symbol

PREFIX = "dlcomp_gpu_"
GEMM = f"{PREFIX}gemm"
_OF_MEMORY = (
    "weights",
    "workspace",
    "scratch",
    "alloc",
    "destination",
    "retain",
    "release",
    "output",
)


@register_pass("call-cublas")
def call_cublas(root: ir.Operation) -> None:
    """Has the runtime call cuBLAS for each linalg.batch_matmul into zeros."""
    runtime = abi.Runtime(root, PREFIX)
    for fill, matmul, flips in gemms(root):
        with matmul.location, ir.InsertionPoint(fill):
            context = emit("llvm.mlir.zero", to=abi.pointer_type())  # Kernels get theirs later.
            shape = (
                *abi.sizes_of(out := matmul.operands[2]),
                abi.sizes_of(matmul.operands[0])[2 - flips[0]],
            )
            matrices = map(abi.data_of, matmul.operands)
            runtime.call("gemm", context, element_bytes(out.type), *flips, *shape, *matrices)
        erase(matmul)
        erase(fill)


@register_pass("call-device-runtime")
def call_device_runtime(module: ir.Operation) -> None:
    """After `convert-to-runtime`: every buffer is on the device, and the host only names it."""
    renamed = {f"dlcomp_rt_{name}": PREFIX + name for name in _OF_MEMORY}
    numbers = {functions.name_of(x): number for number, x in enumerate(device_functions(module))}
    for member in walk.operations(walk.body(module)):
        if member.name == "func.func" and functions.name_of(member) in renamed:
            member.attributes["sym_name"] = ir.StringAttr.get(renamed[functions.name_of(member)])
    runtime = abi.Runtime(module, PREFIX)
    for function in functions.definitions(module):
        host = _Host(function, runtime, numbers)
        for operation in walk.nested(function):
            if (
                operation.name == "func.call"
                and (name := functions.callee_of(operation)) in renamed
            ):
                operation.attributes["callee"] = ir.FlatSymbolRefAttr.get(renamed[name])
            with ir.InsertionPoint(operation), operation.location:
                is_replaced = host.convert(operation)
            if is_replaced:
                erase(operation)


class _Host:
    def __init__(
        self, function: ir.Operation, runtime: abi.Runtime, numbers: dict[str, int]
    ) -> None:
        self.function, self.runtime, self.numbers = function, runtime, numbers
        arguments = list(walk.body(function).arguments)
        self.context = arguments[0 if functions.name_of(function) == entry_symbol(0) else -1]

    def convert(self, operation: ir.Operation) -> bool:
        operands = list(operation.operands)
        match operation.name:
            case "gpu.launch_func":
                kernel = self.numbers[ir.SymbolRefAttr(operation.attributes["kernel"]).value[-1]]
                words = [*map(abi.word, operands[:6]), *operands[6:]]
                self._call("launch", kernel, len(operands) - 6, self._words(words))
            case "func.call" if functions.callee_of(operation) == GEMM:
                operation.operands[0] = self.context
                return False
            case "memref.load":
                cell, to = self._words([]), operation.result.type
                self._call(
                    "read", cell, abi.address_of(operands[0], operands[1:]), element_bytes(to)
                )
                operation.result.replace_all_uses_with(
                    abi.reinterpret(abi.load(cell, abi.llvm_type(to)), to)
                )
            case "memref.store":
                value, buffer, *index = operands
                cell = self._words([abi.reinterpret(value, abi.llvm_type(value.type))])
                self._call("write", abi.address_of(buffer, index), cell, element_bytes(buffer.type))
            case "memref.copy":
                self._copy(operation, *operands)
            case _:
                return False
        return True

    def _copy(self, operation: ir.Operation, source: ir.Value, target: ir.Value) -> None:
        if not all(abi.is_contiguous(x.type) for x in (source, target)):
            raise LocatedError(operation.location, "a copy with strides cannot run on a GPU")
        count = abi.word(element_bytes(source.type))
        for size in abi.sizes_of(source):
            count = op("arith.muli", count, size)
        self._call("copy", abi.data_of(target), abi.data_of(source), count)

    def _words(self, values: list[ir.Value]) -> ir.Value:
        """On the stack, each at the start of its word."""
        words = abi.stack_slot(self.function, integer_type(64), max(len(values), 1))
        for number, value in enumerate(values):
            abi.store(value, abi.offset(words, number * abi.WORD))
        return words

    def _call(self, name: str, *operands: int | ir.Value) -> None:
        self.runtime.call(name, self.context, *operands)
