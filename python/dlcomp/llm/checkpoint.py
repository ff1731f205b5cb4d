"""What a reader finds in a model's files: its architecture's settings, and its weights."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlcomp.dialects.core import Array, DType, format_shape
from dlcomp.dialects.core.dtypes import FLOAT32
from dlcomp.dialects.dlgraph.block_formats import Quantized
from dlcomp.errors import DlcompError, require

Matrix = Quantized | Array
MOST_LAYERS = 1024
_REQUIRED: Any = object()


@dataclass(frozen=True, eq=False)
class Rope:
    """Rotary embedding: feature `i` and the one `len(frequencies)` later turn together."""

    frequencies: Array
    magnitude: float = 1.0
    long_frequencies: Array | None = None
    """For a sequence past the `short_context`."""


def frequencies_of(base: float, rotated: int) -> Array:
    require(
        base > 0 and rotated % 2 == 0, f"cannot rotate {rotated} features with a base of {base}"
    )
    return np.asarray(1 / base ** (np.arange(0, rotated, 2) / rotated), FLOAT32)


def long_rope_magnitude(factor: float, short_context: int) -> float:
    return math.sqrt(1 + math.log(max(factor, 1)) / math.log(max(short_context, 2)))


@dataclass(frozen=True)
class Config:
    """Biases, and norms of heads and of outputs, are used wherever the weights have them."""

    width: int
    hidden: int
    heads: int
    groups: int
    features: int
    """Of a head."""
    layers: Sequence[tuple[Rope, int]]
    """With the window of each, or 0."""
    epsilon: float
    gate: str
    score_scale: float
    trained_context: int
    cache_type: DType
    embedding_scale: float = 1.0
    score_cap: float = 0.0
    logit_cap: float = 0.0
    short_context: int | None = None


class Settings:
    """Reads fields of a file, and names the one that is missing or of the wrong kind."""

    def __init__(self, fields: Any, place: str) -> None:
        require(isinstance(fields, Mapping), f"{place} must be a table of fields")
        self.fields, self.place = fields, place

    def get(self, name: str, kind: Any, default: Any = _REQUIRED) -> Any:
        if (value := self.fields.get(name)) is None:
            require(default is not _REQUIRED, f"{self.place} has no '{name}'")
            return default
        require(isinstance(value, kind), f"{self.place}: '{name}' cannot be {value!r:.60}")
        return value

    def count(self, name: str, default: Any = _REQUIRED, most: int = 2**24) -> int:
        value = self.get(name, int, default)
        is_valid = value == default or 0 < value <= most
        require(is_valid, f"{self.place}: '{name}' must be from 1 to {most}, not {value}")
        return int(value)

    def number(self, name: str, default: Any = _REQUIRED) -> float:
        value = self.get(name, int | float, default)
        require(0 <= value < math.inf, f"{self.place}: '{name}' cannot be {value}")
        return float(value)


class Weights:
    """By GGUF's names. Each is read when it is taken."""

    def __init__(self, readers: Mapping[str, tuple[str, Callable[[], Matrix]]]) -> None:
        """With each reader comes the file's own name for its tensor."""
        self._readers, self._unused = readers, dict.fromkeys(readers)
        self._changes: list[tuple[str, Callable[[Matrix], Matrix]]] = []

    def change(self, pattern: str, function: Callable[[Matrix], Matrix]) -> None:
        """Has `function` applied to each tensor whose name fits, when that is taken."""
        self._changes.append((pattern, function))

    def __contains__(self, name: str) -> bool:
        return name in self._readers

    def take(self, name: str, *shape: int | None) -> Matrix:
        require(name in self, f"the model has no tensor for '{name}'")
        label, read = self._readers[name]
        self._unused.pop(name, None)
        found = read()
        wanted = [
            given if size is None else size for size, given in zip(shape, (*found.shape, 0, 0))
        ]
        if list(found.shape) != wanted or 0 in wanted:
            shapes = format_shape(found.shape), format_shape(wanted)
            raise DlcompError("the tensor '{}' is {}, but must be {}".format(label, *shapes))
        for pattern, function in self._changes:
            found = function(found) if re.fullmatch(pattern, name) else found
        return found

    def vector(self, name: str, size: int) -> Array:
        return as_floats(self.take(name, size)).astype(FLOAT32)

    def check_all_taken(self) -> None:
        """To leave one out would give wrong answers."""
        for name in self._unused:
            raise DlcompError(f"the tensor '{self._readers[name][0]}' is of no supported layer")


def as_floats(matrix: Matrix) -> Array:
    return matrix.dequantized() if isinstance(matrix, Quantized) else matrix
