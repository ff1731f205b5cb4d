"""From the LLVM dialect to an object file."""

from mlir import ir

from dlcomp.lowering.toolchain.libllvm import compile_module
from dlcomp.target.cpu import Target

_CLEANUP = (
    "function(lower-expect,sroa,early-cse,simplifycfg,loop-mssa(loop-rotate,licm),early-cse,"
    "simplifycfg,adce)"
)
"""The schedules have unrolled and vectorized already; -O2 would only take time to redo it."""


def machine_code(
    module: ir.Module, target: Target, file_type: str = "obj", passes: str = _CLEANUP
) -> bytes:
    """An object file, or assembly text if `file_type` is "asm"."""
    return compile_module(module, target, passes, file_type)
