"""Modules as text, with their weights in a file beside it."""

import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import numpy as np
from mlir import ir

from dlcomp.dialects import walk
from dlcomp.dialects.context import Context
from dlcomp.dialects.locations import LocatedError
from dlcomp.dialects.verify import from_mlir_error, verify
from dlcomp.dialects.weights import KEY_PATTERN
from dlcomp.errors import DlcompError


def weights_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}.weights.npz")


def module_text(module: ir.Module) -> str:
    return str(module.operation.get_asm(enable_debug_info=True)) + "\n"


def weight_keys(module: ir.Module) -> set[str]:
    """The keys that the module names, at whatever stage it is."""
    holders = walk.nested(module.operation, "dlgraph.weight", "memref.global", "func.func")
    holders.append(module.operation)
    texts = (str(attribute) for op in holders for attribute in op.attributes.values())
    return {key for text in texts for key in re.findall(KEY_PATTERN, text)}


def write_module(module: ir.Module, path: Path) -> None:
    write_weights(module, path)
    with replacing(path) as file:
        file.write(module_text(module).encode())


def write_weights(module: ir.Module, path: Path) -> None:
    """Writes the file that goes beside `path`, if the module has weights."""
    store = cast("Context", module.context).weights
    if keys := sorted(weight_keys(module).intersection(store)):
        with replacing(weights_path(path)) as file, zipfile.ZipFile(file, "w") as archive:
            for key in keys:
                # A default ZipInfo has a fixed date, so equal modules give equal files.
                with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as entry:
                    np.save(entry, store[key])


def read_module(path: Path) -> ir.Module:
    """Parses and verifies a module in a new context, with its weights."""
    context = Context()
    read_weights(context, path)
    try:
        text = path.read_text(encoding="utf-8")
    except (OSError, UnicodeDecodeError) as error:
        raise DlcompError(f"cannot read {path}: {error}") from None
    module = parse_module(text, context, str(path))
    verify(module.operation)
    return module


def parse_module(text: str, context: Context, name: str = "<text>") -> ir.Module:
    """Parses without running the verifiers of declared ops. Locations name the file `name`."""
    try:
        parsed = ir.Operation.parse(text, source_name=name, context=context)
    except ir.MLIRError:
        parsed = None
    if parsed is None or parsed.name != "builtin.module":
        try:
            parsed = ir.Operation.parse(f"module {{{text}\n}}", source_name=name, context=context)
        except ir.MLIRError:
            parsed = None
    try:
        # Only this parser makes a Module, but it cannot be told a file name.
        exact = text if parsed is None else parsed.operation.get_asm(enable_debug_info=True)
        return ir.Module.parse(exact, context)
    except ir.MLIRError as error:
        raise _renamed(error, name, context) from None


def _renamed(error: Exception, name: str, context: Context) -> DlcompError:
    for diagnostic in getattr(error, "error_diagnostics", ()):
        at = diagnostic.location
        if at.is_a_file() and at.filename == "-":
            where = ir.Location.file(name, at.start_line, at.start_col, context=context)
            return LocatedError(where, diagnostic.message)
    return from_mlir_error(error)


def read_weights(context: Context, path: Path) -> None:
    """Adds the weights beside `path`, if there are any."""
    if not (beside := weights_path(path)).exists():
        return
    try:
        with np.load(beside) as archive:
            damaged = [key for key in archive if context.weights.add(archive[key]) != key]
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise DlcompError(f"cannot read the weights in {beside}: {error}") from None
    if damaged:
        raise DlcompError(f"{beside} is damaged: weight {damaged[0]} has other contents")


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole."""
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".dlcomp-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                yield file
            draft.replace(path)
    except OSError as error:
        raise DlcompError(f"cannot write {path}: {error.strerror}") from None
