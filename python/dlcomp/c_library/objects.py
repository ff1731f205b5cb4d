"""The object files of a library, with symbols that no other model's library has.

Tools run in one scratch folder, on files that are named here, so no name from a model reaches them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dlcomp.c_library import sources
from dlcomp.lowering.toolchain.tools import c_compiler, llvm_tool, run_tool
from dlcomp.runtime.program import WEIGHT_ALIGNMENT, Program, entry_symbol

_C_FLAGS = "-c -O2 -g0 -std=c11 -fPIC -fvisibility=hidden -D_GNU_SOURCE -DDLCOMP_EXPORT="


@dataclass(frozen=True)
class Variant:
    """The model as compiled for one target."""

    program: Program
    objects: Sequence[bytes]


def write_objects(folder: Path, name: str, header: str, variants: Sequence[Variant]) -> list[str]:
    """Gives the files' names. `variants` has the best first."""
    programs = [variant.program for variant in variants]
    (folder / "interface.h").write_text(header)
    (folder / "model.c").write_text(sources.description(name, programs))
    runtime = sorted(sources.RUNTIME_SOURCES.glob("*.c"))
    shared = [_compile(folder, path, programs[0].machine) for path in runtime]
    shared.append(_assemble_data(folder, programs))
    # No C identifier has a dot, so these cannot clash with the user's either.
    renamed = {symbol: f"{name}.{symbol}" for symbol in _defined(folder, shared)}
    entries = {
        sources.variant_symbol(entry, number): f"{name}.{number}.{entry_symbol(entry)}"
        for number, program in enumerate(programs)
        for entry in range(len(program.all_entries))
    }
    files = [*shared, _compile(folder, folder / "model.c", programs[0].machine)]
    _rename(folder, files, renamed | entries)
    for number, variant in enumerate(variants):
        units = [f"variant{number}_unit{unit}.o" for unit in range(len(variant.objects))]
        for file, code in zip(units, variant.objects):
            (folder / file).write_bytes(code)
        own = {symbol: f"{name}.{number}.{symbol}" for symbol in _defined(folder, units)}
        _rename(folder, units, renamed | own)
        files += units
    return files


def _compile(folder: Path, source: Path, machine: str) -> str:
    flags = [*_C_FLAGS.split(), "-iquote", str(sources.RUNTIME_SOURCES)]
    run_tool([*c_compiler(machine), *flags, str(source), "-o", f"{source.stem}.o"], folder=folder)
    return f"{source.stem}.o"


def _assemble_data(folder: Path, programs: Sequence[Program]) -> str:
    blocks = {
        sources.weights_symbol(programs, n): x.weights[0][1].data for n, x in enumerate(programs)
    }
    for number, entry in enumerate(programs[0].all_entries):
        for port, spec in enumerate(entry.inputs):
            if spec.default is not None:
                blocks[sources.default_symbol(number, port)] = memoryview(spec.default.tobytes())
    # x86 code reaches only 2 GB, so linkers put this section after everything else.
    section = ".lrodata" if programs[0].machine == "x86_64" else ".rodata"
    flags = "al" if section == ".lrodata" else "a"
    lines = ['.section .note.GNU-stack,"",%progbits', f'.section {section},"{flags}",%progbits']
    for symbol, data in blocks.items():
        (folder / symbol).write_bytes(data)
        lines += [f".balign {WEIGHT_ALIGNMENT}", f".globl {symbol}", f".hidden {symbol}"]
        lines += [f"{symbol}:", f'.incbin "{symbol}"']
    triple = f"-triple={programs[0].machine}-unknown-linux-gnu"
    command = [llvm_tool("llvm-mc"), triple, "-filetype=obj", "-o", "data.o"]
    run_tool(command, "\n".join(lines).encode(), folder)
    return "data.o"


def _defined(folder: Path, files: Sequence[str]) -> list[str]:
    flags = ["--extern-only", "--defined-only", "--format=just-symbols"]
    listings = (run_tool([llvm_tool("llvm-nm"), *flags, file], folder=folder) for file in files)
    return [symbol for listing in listings for symbol in listing.decode().split()]


def _rename(folder: Path, files: Sequence[str], names: Mapping[str, str]) -> None:
    (folder / "renames").write_text("".join(f"{old} {new}\n" for old, new in names.items()))
    for file in files:
        run_tool([llvm_tool("llvm-objcopy"), "--redefine-syms=renames", file], folder=folder)
