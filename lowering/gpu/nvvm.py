"""From the `gpu` dialect through `nvvm` to PTX."""

import importlib.util
import os
import shutil
from pathlib import Path

from mlir import ir
from mlir.dialects import llvm, vector

from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.core.locations import LocatedError
from dlcomp.dialects.symbolic import emit
from dlcomp.lowering.emit import integer_type
from dlcomp.lowering.gpu.device_module import make_plain
from dlcomp.lowering.gpu.outlining import MODULE, device_functions
from dlcomp.lowering.host import abi
from dlcomp.lowering.toolchain.tools import llvm_tool, run_tool
from dlcomp.passes.infra.effects import erase
from dlcomp.passes.infra.pipeline import parse_pipeline, run_pipeline
from dlcomp.passes.infra.registry import register_pass

_TRANSCENDENTAL = ("exp", "expm1", "log", "log1p", "erf", "tanh", "sin", "cos", "atan2")
_FROM_LIBDEVICE = {f"math.{x}": x for x in _TRANSCENDENTAL}
_FROM_LIBDEVICE |= {"math.powf": "pow", "arith.remf": "fmod"}
_INTRINSICS = {f"math.{x}": x for x in ("sqrt", "floor", "ceil", "roundeven", "copysign")}
_INTRINSICS["math.absf"] = "fabs"
"""PTX has instructions for these, but upstream's conversion would call libdevice."""
_LIBDEVICE, _PREFIX = "nvvm/libdevice/libdevice.10.bc", "__nv_"
_TO_NVVM = """expand-strided-metadata,lower-affine,arith-expand,convert-scf-to-cf,
convert-math-to-llvm,convert-nvgpu-to-nvvm,convert-arith-to-llvm,convert-gpu-to-nvvm,
convert-vector-to-llvm,convert-to-llvm,reconcile-unrealized-casts"""
_PTX_VERSION = "+ptx80"
"""The first that has sm_90. Drivers from release 525 on read it."""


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
    names = [*map(functions.name_of, device_functions(module))]
    for operation in walk.nested(kernels, *_FROM_LIBDEVICE, *_INTRINSICS):
        with ir.InsertionPoint(operation), operation.location:
            operation.result.replace_all_uses_with(_as_call(operation, kernels))
        erase(operation)
    for operation in walk.nested(kernels, "nvgpu.mma.sync"):
        if isinstance(operation.operands[0].type.element_type, ir.BF16Type):
            with ir.InsertionPoint(operation), operation.location:
                operation.result.replace_all_uses_with(_bfloat16_mma(*operation.operands))
            erase(operation)
    run_pipeline(kernels, parse_pipeline(_TO_NVVM))
    make_plain(module, names)


def _as_call(operation: ir.Operation, kernels: ir.Operation) -> ir.Value:
    to, operands = operation.result.type, list(operation.operands)
    if operation.name in _INTRINSICS:
        return llvm.call_intrinsic(to, f"llvm.{_INTRINSICS[operation.name]}", operands, [], [])
    if toolkit_file(_LIBDEVICE) is None:
        cause = f"on a GPU, {operation.name} of {to} needs NVIDIA's libdevice to be compiled"
        raise LocatedError(operation.location, cause, "install dlcomp with its extra `cuda`")
    name = _PREFIX + _FROM_LIBDEVICE[operation.name] + "f" * isinstance(to, ir.F32Type)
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


def to_ptx(device: ir.Module, chip: str) -> bytes:
    machine = ["-mtriple=nvptx64-nvidia-cuda", f"-mcpu={chip}", f"-mattr={_PTX_VERSION}"]
    text = llvm.translate_module_to_llvmir(device.operation)
    code = run_tool([llvm_tool("opt"), *machine, "-passes=verify"], text.encode())
    if f"@{_PREFIX}" in text:
        flags = ["-", str(toolkit_file(_LIBDEVICE)), "--only-needed", "--internalize"]
        code = run_tool([llvm_tool("llvm-link"), *flags, "--suppress-warnings"], code)
    code = run_tool([llvm_tool("opt"), *machine, "-O3", "-vectorize-slp=false"], code)
    return run_tool([llvm_tool("llc"), *machine, "-O3"], code)
