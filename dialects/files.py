"""Modules as text, with their weights in a file beside it."""

import re
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import cast

import numpy as np
from mlir import ir

from dlcomp.atomic import blaming, replacing
from dlcomp.dialects import walk
from dlcomp.dialects.context import Context
from dlcomp.dialects.verify import from_mlir_error, verify
from dlcomp.dialects.weights import KEY_PATTERN, WeightStore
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
    write_text(module_text(module), cast("Context", module.context).weights, path)


def write_text(text: str, store: WeightStore, path: Path) -> None:
    """Writes printed IR and the weights that it names. Neither appears until both are whole."""
    keys = sorted(set(re.findall(KEY_PATTERN, text)).intersection(store))
    with blaming(path), ExitStack() as drafts:
        drafts.enter_context(replacing(path)).write_text(text, encoding="utf-8")
        if keys and (path.is_file() or not path.exists()):  # Nothing goes beside a device.
            _write_weights(keys, store, drafts.enter_context(replacing(weights_path(path))))


def _write_weights(keys: list[str], store: WeightStore, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for key in keys:
            # A default ZipInfo has a fixed date, so equal modules give equal files.
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as entry:
                np.save(entry, store[key])


def read_module(path: Path) -> ir.Module:
    """Parses and verifies a module in a new context, with its weights."""
    context = Context()
    text = read_text(path)
    read_weights(context, path)
    module = parse_module(text, context, str(path))
    verify(module.operation)
    return module


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except OSError as error:
        raise DlcompError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise DlcompError(f"cannot read {path}: it is not MLIR text") from None


def parse_module(text: str, context: Context, name: str = "<text>") -> ir.Module:
    """Parses without running the verifiers of declared ops. Locations name the file `name`."""
    printable = name.encode(errors="replace").decode()

    def renamed(at: ir.Location) -> ir.Location:
        # The parser cannot be told a file name, and calls every text "-".
        if at.is_a_file() and at.filename == "-":
            return ir.Location.file(printable, at.start_line, at.start_col, context=context)
        return at

    try:
        module = ir.Module.parse(text, context)
    except ir.MLIRError as error:
        raise from_mlir_error(error, renamed) from None
    for operation in (module.operation, *walk.nested(module.operation)):
        operation.location = renamed(operation.location)
        for block in walk.blocks(operation):
            for argument in block.arguments:
                argument.set_location(renamed(argument.location))
    return module


def read_weights(context: Context, path: Path) -> None:
    """Adds the weights beside `path`, if there are any."""
    if not (beside := weights_path(path)).exists():
        return
    try:
        with np.load(beside) as archive:
            damaged = [key for key in archive if context.weights.add(archive[key]) != key]
    except Exception as error:  # NumPy and zipfile have a dozen ways to refuse a damaged file.
        raise DlcompError(f"cannot read the weights in {beside}: {error}") from None
    if damaged:
        raise DlcompError(f"{beside} is damaged: weight {damaged[0]} has other contents")
