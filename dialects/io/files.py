"""Modules as text, with their weights in a file beside it."""

import glob
import re
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import cast

import numpy as np
from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.dialects.core.context import Context
from dlcomp.dialects.core.verify import from_mlir_error, verify
from dlcomp.dialects.io.weights import KEY_PATTERN, WeightStore
from dlcomp.errors import DlcompError
from dlcomp.support.atomic import blaming, is_same_file, replacing
from dlcomp.support.sources import is_mlir, weights_path

BYTECODE = b"ML\xefR"


def module_text(module: ir.Module) -> str:
    return str(module.operation.get_asm(enable_debug_info=True)) + "\n"


def weight_keys(module: ir.Module) -> set[str]:
    """The keys that the module names, at whatever stage it is."""
    holders = walk.nested(module.operation, "dlgraph.weight", "memref.global", "func.func")
    holders.append(module.operation)
    texts = (str(attribute) for op in holders for attribute in op.attributes.values())
    return {key for text in texts for key in re.findall(KEY_PATTERN, text)}


def named_weights(text: str, store: WeightStore) -> list[str]:
    return sorted(set(re.findall(KEY_PATTERN, text)).intersection(store))


def write_module(module: ir.Module, path: Path, source: Path | None = None) -> None:
    write_text(module_text(module), cast("Context", module.context).weights, path, source)


def write_text(
    text: str,
    store: WeightStore,
    path: Path,
    source: Path | None = None,
    bytecode: bytes | None = None,
) -> None:
    """Writes printed IR and the weights that it names. Neither appears until both are whole.

    `source` is the file that the IR was read from. `bytecode` is written in place of the text.
    """
    keys = named_weights(text, store)
    with blaming(path), ExitStack() as drafts:
        drafts.enter_context(replacing(path)).write_bytes(bytecode or text.encode())
        is_file = path.is_file() or not path.exists()  # Nothing goes beside a device.
        if keys and is_file and _must_write_weights(keys, path, source):
            _write_weights(keys, store, drafts.enter_context(replacing(weights_path(path))))


def _must_write_weights(keys: list[str], path: Path, source: Path | None) -> bool:
    """Refuses to replace a file of that name which is the user's own, or another module's."""
    if not (beside := weights_path(path)).exists():
        return True
    hint = "choose another name for the output, or delete that file"
    if (held := _keys_in(beside)) is None:
        raise DlcompError(f"the weights would replace {beside}, which dlcomp did not write", hint)
    namesakes = filter(is_mlir, path.parent.glob(f"{glob.escape(path.stem)}.*"))
    for other in filter(None, (source, *namesakes)):
        if not is_same_file(other, path) and is_same_file(weights_path(other), beside):
            if held.issuperset(keys):
                return False
            raise DlcompError(f"the weights would replace {beside}, which {other} needs", hint)
    return True


def _keys_in(path: Path) -> set[str] | None:
    """None if it is no file of weights."""
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return None
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        keys = {name.removesuffix(".npy") for name in archive.namelist()}
        return keys if all(re.fullmatch(KEY_PATTERN, key) for key in keys) else None
    return None


def _write_weights(keys: list[str], store: WeightStore, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for key in keys:
            # A default ZipInfo has a fixed date, so equal modules give equal files.
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as entry:
                np.save(entry, store[key])


def read_module(path: Path) -> ir.Module:
    """Parses and verifies a module in a new context, with its weights."""
    context = Context()
    context.allow_unregistered_dialects = True  # A pass names such an op; the parser does not.
    text = read_source(path)
    read_weights(context, path)
    module = parse_module(text, context, str(path))
    verify(module.operation)
    return module


def read_source(path: Path) -> str | bytes:
    try:
        return decoded(path.read_bytes(), str(path))
    except OSError as error:
        raise DlcompError(f"cannot read {path}: {error.strerror}") from None


def decoded(content: bytes, name: str) -> str | bytes:
    """Bytecode stays as it is."""
    try:
        return content if content.startswith(BYTECODE) else content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DlcompError(f"cannot read {name}: it is not MLIR text") from None


def parse_module(text: str | bytes, context: Context, name: str = "<text>") -> ir.Module:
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
