"""From the `gpu` dialect to the LLVM and NVVM dialects."""

import importlib.util
import os
import shutil
from itertools import accumulate
from pathlib import Path

from mlir import ir
from mlir.dialects import llvm, vector

from dlcomp.dialects.core import DYNAMIC, functions, walk
from dlcomp.dialects.core.fields import integer
from dlcomp.dialects.core.locations import LocatedError
from dlcomp.dialects.symbolic import emit, index_constant
from dlcomp.lowering.emit import integer_type
from dlcomp.lowering.gpu.device_module import make_plain
from dlcomp.lowering.gpu.outlining import MODULE, device_functions, padded_bytes
from dlcomp.lowering.gpu.runs import elements, joined
from dlcomp.lowering.host import abi
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.pipeline import parse_pipeline, run_pipeline
from dlcomp.passes.infra.registry import register_pass

_TRANSCENDENTAL = ("exp", "expm1", "log", "log1p", "erf", "tanh", "sin", "cos", "atan2")
_FROM_LIBDEVICE = {f"math.{x}": x for x in _TRANSCENDENTAL}
_FROM_LIBDEVICE |= {"math.powf": "pow", "arith.remf": "fmod"}
_INTRINSICS = {f"math.{x}": x for x in ("sqrt", "floor", "ceil", "roundeven", "copysign")}
_INTRINSICS |= {f"arith.{x}f": x for x in ("maxnum", "maximum", "minimum")}
_INTRINSICS |= {"math.absf": "fabs", "math.exp2": "nvvm.ex2.approx.ftz"}
"""PTX has instructions for these, but upstream would call libdevice, or compare and select."""
LIBDEVICE, LIBDEVICE_PREFIX = "nvvm/libdevice/libdevice.10.bc", "__nv_"
_MOST_DECLARED, _MOST_ALIGNMENT = 48 * 1024, 1024
"""Of shared memory, in bytes."""
_TO_NVVM = """expand-strided-metadata,lower-affine,arith-expand,convert-scf-to-cf,
convert-math-to-llvm,convert-nvgpu-to-nvvm,convert-arith-to-llvm,convert-gpu-to-nvvm,
convert-nvvm-to-llvm,
convert-vector-to-llvm,convert-to-llvm,reconcile-unrealized-casts"""


def toolkit_file(name: str) -> Path | None:
    """From the extra `cuda`, or from an installed toolkit."""
    package = importlib.util.find_spec("nvidia")
    folders = [Path(x, "cuda_nvcc") for x in (package and package.submodule_search_locations) or ()]
    folders += [Path(os.environ[x]) for x in ("CUDA_HOME", "CUDA_PATH") if x in os.environ]
    folders += [Path(x).resolve().parents[1] for x in [shutil.which("ptxas")] if x]
    return next(
        (x / name for x in [*folders, Path("/usr/local/cuda")] if (x / name).exists()), None
    )


@register_pass("convert-to-nvvm")
def convert_to_nvvm(module: ir.Operation) -> None:
    """Lowers the `gpu.module` to the LLVM and NVVM dialects."""
    kernels = ir.SymbolTable(module)[MODULE].operation
    requested = {functions.name_of(x): _request_shared(x) for x in device_functions(module)}
    for operation in walk.nested(kernels, *_FROM_LIBDEVICE, *_INTRINSICS):
        with ir.InsertionPoint(operation), operation.location:
            lanes = zip(*map(elements, operation.operands))
            called = joined([_as_call(operation, [*x], kernels) for x in lanes])
            operation.result.replace_all_uses_with(called)
        erase(operation)
    for operation in walk.nested(kernels, "nvgpu.mma.sync"):
        if isinstance(operation.operands[0].type.element_type, ir.BF16Type):
            with ir.InsertionPoint(operation), operation.location:
                operation.result.replace_all_uses_with(_bfloat16_mma(*operation.operands))
            erase(operation)
    run_pipeline(kernels, parse_pipeline(_TO_NVVM))
    for variable in walk.nested(kernels, "llvm.mlir.global"):
        if functions.name_of(variable).startswith("__dynamic_shmem"):
            # Upstream leaves it a variable of one byte.
            variable.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<external>")
            variable.attributes["alignment"] = integer(_MOST_ALIGNMENT)
    make_plain(module, requested)


def _request_shared(kernel: ir.Operation) -> int:
    """The bytes that its launches must ask for, if it has more than can be declared."""
    body, first = walk.body(kernel), len(kernel.attributes["function_type"].value.inputs)
    buffers = list(body.arguments)[first:]
    *starts, total = accumulate((padded_bytes(x.type) for x in buffers), initial=0)
    if total <= _MOST_DECLARED:
        return 0
    with ir.InsertionPoint.at_block_begin(body), kernel.location:
        to = ir.MemRefType.get([DYNAMIC], integer_type(8), None, buffers[0].type.memory_space)
        whole = emit("gpu.dynamic_shared_memory", to=to)
        for buffer, start in zip(buffers, starts):
            buffer.replace_all_uses_with(
                emit("memref.view", whole, index_constant(start), to=buffer.type)
            )
            body.erase_argument(first)
    del kernel.attributes["workgroup_attributions"], kernel.attributes["workgroup_attrib_attrs"]
    return total


def _as_call(operation: ir.Operation, operands: list[ir.Value], kernels: ir.Operation) -> ir.Value:
    to = operands[0].type
    if operation.name in _INTRINSICS:
        return llvm.call_intrinsic(to, f"llvm.{_INTRINSICS[operation.name]}", operands, [], [])
    if toolkit_file(LIBDEVICE) is None:
        cause = f"on a GPU, {operation.name} of {to} needs NVIDIA's libdevice to be compiled"
        raise LocatedError(operation.location, cause, "install dlcomp with its extra `cuda`")
    name = LIBDEVICE_PREFIX + _FROM_LIBDEVICE[operation.name] + "f" * isinstance(to, ir.F32Type)
    if name not in ir.SymbolTable(kernels):
        signature = ir.Type.parse(f"!llvm.func<{to} ({', '.join(str(x.type) for x in operands)})>")
        with ir.InsertionPoint.at_block_begin(walk.body(kernels)):
            llvm.LLVMFuncOp(name, ir.TypeAttr.get(signature))
    return llvm.call(to, operands, [], [], callee=name)


def _bfloat16_mma(rows: ir.Value, columns: ir.Value, accumulators: ir.Value) -> ir.Value:
    """Upstream converts that of float16 alone. Here each pair is passed as a word."""
    word, wide = ir.VectorType.get([1], integer_type(32)), accumulators.type.element_type
    pairs = (vector.extract(x, [], [n]) for x in (rows, columns) for n in range(x.type.shape[0]))
    operands = [vector.extract(emit("vector.bitcast", x, to=word), [], [0]) for x in pairs]
    places = [[i, j] for i in (0, 1) for j in (0, 1)]
    operands += [vector.extract(accumulators, [], place) for place in places]
    name, to = "llvm.nvvm.mma.m16n8k16.row.col.bf16", llvm.StructType.get_literal([wide] * 4)
    results = llvm.call_intrinsic(to, name, operands, [], [])
    for number, place in enumerate(places):
        accumulators = vector.insert(abi.extract(results, wide, number), accumulators, [], place)
    return accumulators
