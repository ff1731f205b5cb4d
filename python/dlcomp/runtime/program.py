"""What the compiler hands to the runtime. Imports neither MLIR nor onnx."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

WEIGHT_ALIGNMENT = 64
DEVICE_ALIGNMENT = 16
"""Of every buffer that a GPU's kernel is given, which faults on a vector that is not aligned."""
EMULATOR = "gpu-emulator"

Metadata = dict[str, Any]
"""What the model's file says of itself, such as its producer, in a form that JSON can hold."""
DECLARED_OUTPUTS = "declared_outputs"
"""There, the shape that the file states for each output."""


@dataclass(frozen=True)
class TensorSpec:
    """An input or output. A size is an int, a symbol's name, or None if unnamed and dynamic."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]
    default: NDArray[Any] | None = field(default=None, compare=False, repr=False)
    """The value of an input that the caller may leave out."""
    is_sequence: bool = field(default=False, repr=False)
    """Whether it is a list of arrays, each of which `dtype` and `shape` describe."""
    is_optional: bool = field(default=False, repr=False)
    """Whether it may be None."""
    has_rank: bool = field(default=True, repr=False)
    """False if the model leaves even the number of axes open. `shape` is then empty."""
    is_state: bool = field(default=False, repr=False)
    """Whether it is an input that a run updates in place."""


@dataclass(frozen=True)
class Placeholder:
    """Stands for an array. An axis with a name may have any size; equal names mean equal sizes."""

    shape: tuple[int | str, ...]
    dtype: np.dtype[Any]


PART_SEPARATOR = "\x1f"
"""Generated code knows only tensors, so a sequence or an optional is passed in parts.

They are named `<name><separator><part>`, and come in this order:
- "present", of an optional: a bool;
- "tensor", of an optional tensor; or, of a sequence:
- "elements": those of all its tensors, as one vector;
- "shapes": a row of int64 for each tensor, filled up with -1 if their ranks differ.
"""


@dataclass(frozen=True)
class FaultSite:
    """A place where generated code can stop a run."""

    place: str
    """Such as `node 'embed' (Gather)`; empty if unknown."""
    message: str
    """Each `{}` stands for one of the values that the code reports."""


@dataclass(frozen=True)
class DeviceCode:
    """The kernels of a model for a GPU. Its library is then the host's part alone."""

    target: str
    code: bytes | memoryview
    """PTX, or for the emulator a shared object."""
    kernels: list[str]
    shared_bytes: Sequence[int] = ()
    """Of dynamic shared memory, for each kernel. Empty if none has any."""
    uses_cublas: bool = False


@dataclass(frozen=True)
class Entry:
    """One more way to call a model, on the same weights."""

    inputs: list[TensorSpec]
    outputs: list[TensorSpec]


def entry_symbol(number: int) -> str:
    """The main entry is number 0."""
    return f"dlcomp_entry_{number}" if number else "dlcomp_main"


@dataclass(frozen=True)
class Program:
    """A compiled model, ready to be written to a file and loaded."""

    library: bytes | memoryview
    """A shared object that defines the `entry_symbol` of each entry."""
    weights: list[tuple[int, NDArray[np.uint8]]]
    """Byte strings with their offsets, ascending, in the block that the code reads weights from."""
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    sites: list[FaultSite]
    machine: str
    """As `platform.machine()` spells it on Linux."""
    features: list[str]
    """The CPU features that the code needs, as `/proc/cpuinfo` spells them."""
    metadata: Metadata = field(default_factory=dict)
    device: DeviceCode | None = None
    entries: dict[str, Entry] = field(default_factory=dict)
    """In the order of their numbers, but for the main one, whose inputs and outputs are above."""
    loader: str | None = None
    """The function of a plugin that runs the ops which were offloaded to its device."""

    @property
    def all_entries(self) -> list[Entry]:
        return [Entry(self.inputs, self.outputs), *self.entries.values()]


def preference(program: Program) -> int:
    """Sorts a model's programs so that the best comes first."""
    return -len(program.features)
