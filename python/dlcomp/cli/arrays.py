"""Where the commands get their inputs and put their outputs."""

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.runtime.inputs import Array, prepare_inputs
from dlcomp.runtime.program import TensorSpec
from dlcomp.runtime.seeded import seeded_inputs
from dlcomp.support.atomic import blaming, replacing

Found = tuple[str | None, Array]
"""An array from a file, and the input that it is for, if that is known."""


def inputs_for(
    specs: Sequence[TensorSpec],
    files: Sequence[str] = (),
    shapes: Mapping[str, tuple[int, ...]] | None = None,
) -> dict[str, Array]:
    """The inputs in the files, or seeded random ones, in a form that any runtime can read."""
    if not files:
        return seeded_inputs(specs, shapes)
    arrays = read_arrays(files, [spec.name for spec in specs])
    for spec in specs:
        if spec.name in arrays and arrays[spec.name].dtype == _stored_dtype(spec.dtype):
            arrays[spec.name] = arrays[spec.name].view(spec.dtype)
    prepared = zip(specs, prepare_inputs(specs, arrays))
    return {spec.name: array for spec, array in prepared if spec.name in arrays}


def read_arrays(files: Sequence[str], names: Sequence[str]) -> dict[str, Array]:
    return _assign([found for text in files for found in _read(text, names)], names)


def input_paths(files: Sequence[str]) -> list[Path]:
    """All that the texts may stand for: which `=` ends a name is known only from the model."""
    parts = [text.split("=") for text in files]
    return [Path("=".join(words[n:])) for words in parts for n in range(len(words))]


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    # np.savez would take an output that is called "file" for its own argument.
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:  # It cannot seek in a device.
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.view(_stored_dtype(array.dtype)))
    with blaming(path), replacing(path) as partial:
        partial.write_bytes(content.getbuffer())


def _stored_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The .npy format has no names for ml_dtypes' types, so those are kept as raw bytes."""
    return dtype if hasattr(np, dtype.name) else np.dtype(f"V{dtype.itemsize}")


def _read(text: str, names: Sequence[str]) -> list[Found]:
    """`text` is a path, or an input's name, `=` and a path."""
    name = max((x for x in names if text.startswith(f"{x}=")), key=len, default=None)
    path = Path(text if name is None else text.removeprefix(f"{name}="))
    try:
        if path.is_dir():
            files = sorted(path.glob("input_*.[pP][bB]"), key=lambda x: (len(x.name), x.name))
            found = [_read_proto(file, names) for file in files]
        else:
            is_proto = path.suffix.lower() == ".pb"
            found = [_read_proto(path, names)] if is_proto else _read_numpy(path)
    except OSError as error:
        raise DlcompError(f"cannot read {path}: {error.strerror or error}") from None
    if name is not None and len(found) != 1:
        raise DlcompError(f"{path} has {len(found)} arrays, but input {name!r} is one")
    return found if name is None else [(name, found[0][1])]


def _read_numpy(path: Path) -> list[Found]:
    try:
        with path.open("rb") as file:
            if isinstance(loaded := np.load(file), np.ndarray):
                return [(None, loaded)]
            return [(name, np.asarray(loaded[name])) for name in loaded.files]
    except (EOFError, MemoryError, ValueError, zipfile.BadZipFile, zlib.error):
        raise DlcompError(
            f"{path} is not an .npz or .npy file of numeric arrays",
            "write it with np.savez(path, input_name=array)",
        ) from None


def _read_proto(path: Path, names: Sequence[str]) -> Found:
    import onnx

    data = path.read_bytes()
    try:
        tensor = onnx.load_tensor_from_string(data)
        array = onnx.numpy_helper.to_array(tensor, str(path.parent))
    except Exception as error:  # protobuf, onnx and NumPy each have their own
        raise DlcompError(f"{path} is not an ONNX tensor: {error}") from None
    return tensor.name if tensor.name in names else None, array


def _assign(found: Sequence[Found], names: Sequence[str]) -> dict[str, Array]:
    """Arrays without a name go to the remaining inputs, in order."""
    named = {name for name, _ in found}
    remaining = (name for name in names if name not in named)
    arrays: dict[str, Array] = {}
    for name, array in found:
        if name is None and (name := next(remaining, None)) is None:
            raise DlcompError(f"got {len(found)} arrays, but the model takes {len(names)}")
        if name in arrays:
            raise DlcompError(f"input {name!r} is given twice")
        arrays[name] = array
    return arrays
