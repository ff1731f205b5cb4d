"""From the LLVM dialect to a shared object, with LLVM and a C compiler's linker."""

from pathlib import Path

from mlir import ir

from dlcomp.lowering.toolchain.libllvm import compile_module
from dlcomp.lowering.toolchain.tools import c_compiler, run_tool
from dlcomp.support.folders import scratch_folder
from dlcomp.target.cpu import Target

_CLEANUP = (
    "function(sroa,early-cse,simplifycfg,loop-mssa(loop-rotate,licm),early-cse,simplifycfg,adce)"
)
"""The schedules have unrolled and vectorized already; -O2 would only take time to redo it."""


def machine_code(
    module: ir.Module, target: Target, file_type: str = "obj", passes: str = _CLEANUP
) -> bytes:
    """An object file, or assembly text if `file_type` is "asm"."""
    return compile_module(module, target, passes, file_type)


def link(*codes: bytes, machine: str, needed: str | None = None) -> bytes:
    """`needed` is the name or the path of a library to be loaded with this one."""
    with scratch_folder() as folder:
        library = Path(folder, "model.so")
        sources = [Path(folder, f"unit{number}.o") for number in range(len(codes))]
        for source, code in zip(sources, codes, strict=True):
            source.write_bytes(code)
        flags = ["-lm", *(_needing(needed, machine, Path(folder)) if needed else [])]
        run_tool([*c_compiler(machine), "-shared", "-o", str(library), *map(str, sources), *flags])
        return library.read_bytes()


def _needing(name: str, machine: str, folder: Path) -> list[str]:
    """Links an empty library of that name. The real one's soname may be another's too."""
    empty = str(folder / "needed.so")
    run_tool(
        [*c_compiler(machine), "-shared", "-o", empty, "-Xlinker", f"-soname={name}", "-xc", "-"]
    )
    return ["-Wl,--no-as-needed", empty]
