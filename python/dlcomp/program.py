"""What the compiler hands to the runtime. Imports neither MLIR nor onnx."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

WEIGHT_ALIGNMENT = 64


@dataclass(frozen=True)
class TensorSpec:
    """An input or output. A size is an int, a symbol's name, or None if unnamed and dynamic."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]
    default: NDArray[Any] | None = field(default=None, compare=False, repr=False)
    """The value of an input that the caller may leave out."""


@dataclass(frozen=True)
class FaultSite:
    """A place where generated code can stop a run."""

    place: str
    """Such as `node 'embed' (Gather)`; empty if unknown."""
    message: str
    """Each `{}` stands for one of the values that the code reports."""


@dataclass(frozen=True)
class Program:
    """A compiled model, ready to be written to a file and loaded."""

    library: bytes
    """A shared object that defines `dlcomp_main`."""
    weights: list[tuple[int, NDArray[np.uint8]]]
    """Byte strings with their offsets, ascending, in the block that the code reads weights from."""
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    sites: list[FaultSite]
    machine: str
    """As `platform.machine()` spells it on Linux."""
    features: list[str]
    """The CPU features that the code needs, as `/proc/cpuinfo` spells them."""
