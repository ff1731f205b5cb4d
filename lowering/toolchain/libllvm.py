"""LLVM's C interface, from the library that MLIR's bindings have loaded already.

Starting `opt` and `llc`, and handing them text, would take half as long as their work.
"""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from threading import get_ident
from typing import Any

from mlir import ir

from dlcomp.dialects.core.bindings import C_API, address
from dlcomp.errors import CompilerFault
from dlcomp.target.cpu import Target

_OUT, _MESSAGE = POINTER(c_void_p), POINTER(c_char_p)
_SIGNATURES: dict[str, list[Any]] = {
    "mlirTranslateModuleToLLVMIR": [c_void_p, c_void_p, c_void_p],
    "LLVMContextCreate": [c_void_p],
    "LLVMContextDispose": [None, c_void_p],
    "LLVMContextSetDiscardValueNames": [None, c_void_p, c_int],
    "LLVMGetTargetFromTriple": [c_int, c_char_p, _OUT, _MESSAGE],
    "LLVMCreateTargetMachine": [c_void_p, c_void_p, *[c_char_p] * 3, *[c_int] * 3],
    "LLVMSetTargetMachineAsmVerbosity": [None, c_void_p, c_int],
    "LLVMCreateTargetDataLayout": [c_void_p, c_void_p],
    "LLVMDisposeTargetData": [None, c_void_p],
    "LLVMSetModuleDataLayout": [None, c_void_p, c_void_p],
    "LLVMSetTarget": [None, c_void_p, c_char_p],
    "LLVMCreatePassBuilderOptions": [c_void_p],
    "LLVMDisposePassBuilderOptions": [None, c_void_p],
    "LLVMRunPasses": [c_void_p, c_void_p, c_char_p, c_void_p, c_void_p],
    "LLVMGetErrorMessage": [c_char_p, c_void_p],
    "LLVMTargetMachineEmitToMemoryBuffer": [c_int, c_void_p, c_void_p, c_int, _MESSAGE, _OUT],
    "LLVMGetBufferStart": [c_void_p, c_void_p],
    "LLVMGetBufferSize": [c_size_t, c_void_p],
    "LLVMDisposeMemoryBuffer": [None, c_void_p],
}
"""Each function's result, then its arguments."""
_BACK_ENDS = {"x86_64": "X86", "aarch64": "AArch64"}
_O2, _POSITION_INDEPENDENT, _DEFAULT_CODE_MODEL = 2, 2, 0
_FILE_TYPES = {"asm": 0, "obj": 1}


@cache
def _library() -> ctypes.CDLL:
    library = C_API
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    for back_end in _BACK_ENDS.values():
        for part in ("TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"):
            getattr(library, f"LLVMInitialize{back_end}{part}")()
    return library


@cache
def _target_machine(triple: bytes, cpu: str, features: tuple[str, ...], _thread: int) -> int:
    """Setting one up takes as long as a small kernel does. It serves one thread at a time."""
    llvm, message, back_end = _library(), c_char_p(), c_void_p()
    if llvm.LLVMGetTargetFromTriple(triple, byref(back_end), byref(message)):
        raise CompilerFault(f"LLVM has no such back end: {message.value!r}")
    chip = cpu.encode(), ",".join(f"+{x}" for x in features).encode()
    settings = _O2, _POSITION_INDEPENDENT, _DEFAULT_CODE_MODEL
    machine: int = llvm.LLVMCreateTargetMachine(back_end, triple, *chip, *settings)
    llvm.LLVMSetTargetMachineAsmVerbosity(machine, True)
    return machine


def compile_module(module: ir.Module, target: Target, passes: str, file_type: str) -> bytes:
    """`module` is in the LLVM dialect; `passes` is as for `opt`, and `file_type` as for `llc`."""
    llvm, triple = _library(), f"{target.machine}-unknown-linux-gnu".encode()
    machine = _target_machine(triple, target.llvm_cpu, tuple(target.llvm_features), get_ident())
    message, code = c_char_p(), c_void_p()
    with ExitStack() as stack:

        def owned(handle: int, dispose: Callable[[int], None]) -> int:
            stack.callback(dispose, handle)
            return handle

        context = owned(llvm.LLVMContextCreate(), llvm.LLVMContextDispose)  # It owns its modules.
        llvm.LLVMContextSetDiscardValueNames(context, True)
        if not (unit := llvm.mlirTranslateModuleToLLVMIR(address(module.operation), context)):
            raise CompilerFault("the module cannot be translated to LLVM's IR")
        layout = owned(llvm.LLVMCreateTargetDataLayout(machine), llvm.LLVMDisposeTargetData)
        llvm.LLVMSetModuleDataLayout(unit, layout)
        llvm.LLVMSetTarget(unit, triple)
        options = owned(llvm.LLVMCreatePassBuilderOptions(), llvm.LLVMDisposePassBuilderOptions)
        if error := llvm.LLVMRunPasses(unit, passes.encode(), machine, options):
            raise CompilerFault(f"LLVM's passes failed: {llvm.LLVMGetErrorMessage(error)!r}")
        kind, results = _FILE_TYPES[file_type], (byref(message), byref(code))
        if llvm.LLVMTargetMachineEmitToMemoryBuffer(machine, unit, kind, *results):
            raise CompilerFault(f"LLVM cannot generate code: {message.value!r}")
        stack.callback(llvm.LLVMDisposeMemoryBuffer, code)
        return ctypes.string_at(llvm.LLVMGetBufferStart(code), llvm.LLVMGetBufferSize(code))
