"""Where the commands get their inputs and put their outputs."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from dlcomp.atomic import replacing
from dlcomp.errors import DlcompError
from dlcomp.program import TensorSpec
from dlcomp.runtime.inputs import Array, format_shape, prepare_inputs


def inputs_for(specs: Sequence[TensorSpec], path: Path | None) -> dict[str, Array]:
    """The inputs in the file, or seeded random ones, in a form that any runtime can read."""
    if path is None:
        random = np.random.default_rng(0)
        return {spec.name: _invent(spec, random) for spec in specs if spec.default is None}
    arrays = _read_arrays(path, specs)
    prepared = zip(specs, prepare_inputs(specs, arrays))
    return {spec.name: array for spec, array in prepared if spec.name in arrays}


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    # np.savez would take an output that is called "file" for its own argument.
    try:
        with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array.view(_stored_dtype(array.dtype)))
    except OSError as error:
        raise DlcompError(f"cannot write {path}: {error.strerror}") from None


def _stored_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The .npy format has no names for ml_dtypes' types, so those are kept as raw bytes."""
    return dtype if hasattr(np, dtype.name) else np.dtype(f"V{dtype.itemsize}")


def _read_arrays(path: Path, specs: Sequence[TensorSpec]) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file)
            if isinstance(loaded, np.ndarray):
                arrays = {spec.name: loaded for spec in specs[:1]}
            else:
                arrays = {name: np.asarray(loaded[name]) for name in loaded.files}
    except OSError as error:
        raise DlcompError(f"cannot read {path}: {error.strerror or error}") from None
    except (EOFError, MemoryError, ValueError, zipfile.BadZipFile, zlib.error):
        raise DlcompError(
            f"{path} is not an .npz file of numeric arrays",
            "write it with np.savez(path, input_name=array)",
        ) from None
    for spec in specs:
        if spec.name in arrays and arrays[spec.name].dtype == _stored_dtype(spec.dtype):
            arrays[spec.name] = arrays[spec.name].view(spec.dtype)
    return arrays


def _invent(spec: TensorSpec, random: np.random.Generator) -> Array:
    shape = tuple(size if isinstance(size, int) else 1 for size in spec.shape)
    if shape != spec.shape:
        click.echo(
            f"note: using {format_shape(shape)} for {spec.name!r}; choose a shape with --shape",
            err=True,
        )
    try:
        if "float" in spec.dtype.name or spec.dtype.kind == "c":
            return random.standard_normal(shape, np.float32).astype(spec.dtype)
        # 0 and 1 are valid whether an integer is an index, a mask or a flag.
        return random.integers(0, 2, shape).astype(spec.dtype)
    except (MemoryError, ValueError):
        raise DlcompError(f"input {spec.name!r} is too large: {format_shape(shape)}") from None
