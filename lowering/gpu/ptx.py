"""From the LLVM dialect to PTX."""

import re

from mlir import ir
from mlir.dialects import llvm

from dlcomp.lowering.gpu.nvvm import LIBDEVICE, LIBDEVICE_PREFIX, toolkit_file
from dlcomp.lowering.toolchain.tools import llvm_tool, run_tool

_PTX_VERSION = "+ptx80"
"""The first that has sm_90. Drivers from release 525 on read it."""
_STORE = re.compile(r"(st\.[\w.:]*?\.b(8|16|32)\s+\[[^\]]*\],)([^;]*);")
_REGISTER = re.compile(r"%(rs|r|rd)\d+")
_BITS = {"rs": 16, "r": 32, "rd": 64}
"""Of LLVM's classes of registers."""


def to_ptx(device: ir.Module, chip: str) -> bytes:
    machine = ["-mtriple=nvptx64-nvidia-cuda", f"-mcpu={chip}", f"-mattr={_PTX_VERSION}"]
    machine.append("-nvptx-short-ptr")
    text = llvm.translate_module_to_llvmir(device.operation)
    code = run_tool([llvm_tool("opt"), *machine, "-passes=verify"], text.encode())
    if f"@{LIBDEVICE_PREFIX}" in text:
        flags = ["-", str(toolkit_file(LIBDEVICE)), "--only-needed", "--internalize"]
        code = run_tool([llvm_tool("llvm-link"), *flags, "--suppress-warnings"], code)
    code = run_tool([llvm_tool("opt"), *machine, "-O3", "-vectorize-slp=false"], code)
    ptx = run_tool([llvm_tool("llc"), *machine, "-O3"], code).decode()
    return _STORE.sub(_truncated_first, ptx).encode()


def _truncated_first(store: re.Match[str]) -> str:
    """Given a float's register for a narrower store, ptxas converts its value, and not its bits."""
    bits, lines = int(store[2]), list[str]()

    def narrowed(register: re.Match[str]) -> str:
        if (wide := _BITS[register[1]]) <= bits:
            return register[0]
        name = f"narrow{len(lines)}"
        lines.append(f".reg .b{max(bits, 16)} {name}; cvt.u{bits}.u{wide} {name}, {register[0]};")
        return name

    values = _REGISTER.sub(narrowed, store[3])
    return f"{{ {' '.join(lines)} {store[1]}{values}; }}" if lines else store[0]
