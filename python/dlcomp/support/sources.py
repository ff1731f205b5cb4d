"""A model's files: what their names mean, and a copy in memory. Imports neither MLIR nor onnx."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dlcomp.errors import DlcompError


def is_mlir(path: Path) -> bool:
    return path.suffix.lower() in (".mlir", ".mlirbc")


def is_onnx_text(path: Path) -> bool:
    return path.suffix.lower() in (".onnxtxt", ".onnxtext")


def weights_path(path: Path) -> Path:
    return path.parent / f"{path.stem}.weights.npz"


def external_path(model_path: Path | None, location: str) -> Path:
    """The file that a model means by `location`, if it exists and the model may read it."""
    if model_path is None:
        raise DlcompError(
            f"the model keeps weights in the external file '{location}', but came from memory",
            hint="pass the model's path, so that the file can be found beside it",
        )
    # Download caches keep a model and its data as links into one other folder.
    folders = model_path.parent.resolve(), model_path.resolve().parent
    try:
        path = (model_path.parent / location).resolve()
        is_inside = not Path(location).is_absolute() and any(map(path.is_relative_to, folders))
        exists = is_inside and path.is_file()
    except (OSError, ValueError, RuntimeError):
        raise DlcompError(f"the external data {location!r} has no usable path") from None
    if not is_inside:
        raise DlcompError(f"the external data '{location}' is outside the model's folder")
    if not exists:
        raise DlcompError(
            f"the external data '{location}' is missing",
            hint=f"it belongs beside the model, in {folders[0]}",
        )
    return path


@dataclass(frozen=True)
class Snapshot:
    """An ONNX file and its external data as they were, for a model that is compiled later."""

    path: Path
    content: bytes = field(repr=False)
    external: Mapping[str, bytes] = field(repr=False)
    """By location."""

    @staticmethod
    def of(path: Path, locations: Iterable[str]) -> "Snapshot":
        try:
            external = {name: external_path(path, name).read_bytes() for name in locations}
            return Snapshot(path, path.read_bytes(), external)
        except OSError as error:
            raise DlcompError(f"cannot read {error.filename or path}: {error.strerror}") from None


@dataclass(frozen=True)
class PrintedModule:
    """A module that the caller's process has built, on its way to a worker."""

    text: str = field(repr=False)
    weights: Sequence[Any] = field(repr=False)
    """Arrays of bytes. The text names each by its content."""


@dataclass(frozen=True)
class Recipe:
    """How a worker is to build a module, which the caller's process need never hold."""

    build: Callable[[], Any]
    description: str
    files: Sequence[Path]
    """With the description, these decide the module."""


OnnxSource = Path | bytes | Snapshot
"""A file, a serialized model, or a file that has been read."""
Source = OnnxSource | PrintedModule | Recipe
"""A path may also be that of a `.mlir` file."""
