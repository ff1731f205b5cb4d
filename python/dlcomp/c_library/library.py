"""Compiles a model, links it with the runtime, and puts the library and its header in place."""

import re
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from dlcomp.c_library import sources
from dlcomp.c_library.objects import Variant, write_objects
from dlcomp.compiler import driver, jobs
from dlcomp.compiler.backends import require_feature
from dlcomp.compiler.options import Options
from dlcomp.errors import DlcompError
from dlcomp.lowering.toolchain.tools import c_compiler, llvm_tool, run_tool
from dlcomp.runtime.container import read_container
from dlcomp.runtime.program import PART_SEPARATOR, Program, preference
from dlcomp.support.atomic import blaming, replacing
from dlcomp.support.folders import scratch_folder, writing_to
from dlcomp.support.sources import Source
from dlcomp.target.cpu import find_target

_LIBRARY = re.compile(r"(?:lib)?(.*?)\.(a|so(?:\.[0-9]+)*)", re.DOTALL | re.IGNORECASE)
_NAME = re.compile("(?!dlcomp(_|$))[a-z][a-z0-9_]*", re.IGNORECASE | re.ASCII)
_EXPORTED = ("context_free", "run", "error", "watch")
_EXPORTED_BY_ENTRY = ("inputs", "outputs", "context_new")


def write_library(
    source: Source, each: Sequence[Options], output: Path, name: str | None = None
) -> list[Path]:
    """`output` is a `.so` or `.a` file, or a folder for both. Gives the files that were written."""
    is_file = _LIBRARY.fullmatch(output.name)
    if name is None:
        name = _identifier(is_file[1] if is_file else getattr(source, "stem", ""))
    elif not _NAME.fullmatch(name):
        raise DlcompError(
            f"{name!r} cannot begin the names of C functions",
            "use a letter, and then letters, digits and underscores; `dlcomp` is taken",
        )
    libraries = [output] if is_file else [output / f"lib{name}.{kind}" for kind in ("so", "a")]
    targets = [options.target for options in each]
    _check_request(each[0], targets, libraries[0].parent if is_file else output, is_file is None)
    header_path = libraries[0].with_name(f"{name}.h")
    _check_ours(header_path, f"#ifndef DLCOMP_MODEL_{name}_H")
    for path in () if is_file else libraries:
        _check_ours(path, f"{name}_context_new")
    with scratch_folder() as folder, writing_to(folder):
        variants = [_compile(source, options, folder) for options in each]
        variants.sort(key=lambda variant: preference(variant.program))
        header = sources.header(name, variants[0].program, targets)
        objects = write_objects(folder, name, header, variants)
        made = {header_path: folder / "interface.h"}
        for path in libraries:
            made[path] = (
                _archive(folder, objects)
                if path.suffix.lower() == ".a"
                else _link(folder, objects, name, path.name, variants[0].program)
            )
        _install(made)
    return list(made)


def _identifier(text: str) -> str:
    word = re.sub("[^A-Za-z0-9]+", "_", text).strip("_")
    return word if _NAME.fullmatch(word) else f"model_{word}".rstrip("_")


def _check_request(options: Options, targets: Sequence[str], folder: Path, is_new: bool) -> None:
    require_feature(options.target, "a C library")
    if options.blas or options.accelerator:
        other = options.accelerator or "a BLAS library"
        raise DlcompError(f"a C library stands alone, so it cannot use {other}")
    if len(machines := sorted({find_target(name).machine for name in targets})) > 1:
        raise DlcompError(f"one library cannot hold code for both {' and '.join(machines)}")
    c_compiler(machines[0])  # Better to hear that there is none before the work than after.
    if not folder.is_dir() and (not is_new or folder.exists()):
        raise DlcompError(f"cannot write the library: {folder} is not a folder")


def _check_ours(path: Path, mark: str) -> None:
    """A file that the user did not name is replaced only if it is what an earlier run wrote."""
    with blaming(path):
        if path.exists() and not (path.is_file() and mark.encode() in path.read_bytes()):
            raise DlcompError(
                f"the library needs {path}, but that is a file which dlcomp did not write",
                "choose another --name or another folder, or delete that file",
            )


def _compile(source: Source, options: Options, folder: Path) -> Variant:
    objects = driver.run_job(jobs.compile_to_objects, source, options, folder / "program")
    (program,) = read_container(folder / "program", mapped=True).programs
    for spec in (*program.inputs, *program.outputs):
        if PART_SEPARATOR in spec.name:
            raise DlcompError(
                f"{spec.name.partition(PART_SEPARATOR)[0]!r} is a sequence or an optional, "
                "but a C library takes and gives only tensors"
            )
    return Variant(program, objects)


def _archive(folder: Path, objects: Sequence[str]) -> Path:
    run_tool([llvm_tool("llvm-ar"), "rcsD", "library.a", *objects], folder=folder)
    return folder / "library.a"


def _link(folder: Path, objects: Sequence[str], name: str, soname: str, program: Program) -> Path:
    functions = [f"{x}_{y}" for x in sources.prefixes(name, program) for y in _EXPORTED_BY_ENTRY]
    exported = " ".join(f"{x};" for x in (*functions, *(f"{name}_{y}" for y in _EXPORTED)))
    (folder / "exports").write_text(f"{{ global: {exported} local: *; }};")
    flags = ["-Wl,--version-script=exports", "-Wl,-z,defs", "-Xlinker", f"-soname={soname}"]
    command = [*c_compiler(program.machine), "-shared", "-o", "library.so", *objects, *flags]
    run_tool([*command, "-lm", "-pthread"], folder=folder)
    return folder / "library.so"


def _install(made: dict[Path, Path]) -> None:
    """None of the files appears until all are whole."""
    with ExitStack() as drafts:
        for path, scratch in made.items():
            drafts.enter_context(blaming(path))
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(scratch, drafts.enter_context(replacing(path)))
