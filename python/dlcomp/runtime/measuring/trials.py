"""The tuner's requests for measurements, and their results."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dlcomp.runtime.inputs import Array

TABLE = "dlcomp.kernels"
"""The last input of a model that is built for trials: an address for each call of a kernel."""
RECORD_LENGTH = 4
"""The (value, clock) pairs that an instrumented model records at each call of a kernel."""
TIMED, WRONG, CRASHED, HUNG, FAILED = "timed", "wrong", "crashed", "hung", "failed"


@dataclass(frozen=True)
class Written:
    """A buffer that a kernel writes. It is passed as an address, and then its dynamic sizes."""

    word: int
    dtype: str
    shape: tuple[int | None, ...]


@dataclass(frozen=True)
class Slot:
    """A place where the model calls a kernel."""

    kernel: str
    words: int
    written: tuple[Written, ...]
    nodes: frozenset[str]


@dataclass(frozen=True)
class Harness:
    """A model that times its kernels and lets them be swapped, with all that it needs to run."""

    key: str
    model: Path | bytes
    slots: Sequence[Slot]
    defaults: Mapping[str, bytes]
    """For each kernel, a library that exports it."""
    inputs: Mapping[str, Array]
    threads: int


@dataclass(frozen=True)
class Candidate:
    kernel: str
    library: bytes
    is_checked: bool = False


@dataclass(frozen=True)
class Outcome:
    status: str
    ratio: float | None = None
    """Its time over the default's: the median of `samples`."""
    samples: int = 0
    spread: float = 0.0
    """Of the logarithm of a sample, as a standard deviation."""
    error: float = 0.0
    """Its distance from the default's output, if it was checked."""


@dataclass(frozen=True)
class Trials:
    """On one harness. The answer is an `Outcome` for each candidate."""

    candidates: Sequence[Candidate]
    repeats: int = 3
    timeout: float = 20.0
    """The seconds that a kernel may take beyond what its default leads to expect."""


@dataclass(frozen=True)
class Comparison:
    """Times whole models against each other, in alternation. The answer has `Timings` for each."""

    replacements: Sequence[Mapping[str, bytes]] = field(default_factory=list)
    """For each harness, the libraries to use in place of its defaults."""
    seconds: float = 0.0
    fewest_runs: int = 3
    timeout: float = 600.0


Request = Trials | Comparison


@dataclass(frozen=True)
class Timings:
    wholes: NDArray[np.float64]
    """Seconds of the whole model, by run."""
    slots: NDArray[np.float64]
    """Seconds, by run and slot."""
    operations: NDArray[np.float64]
    bytes: NDArray[np.float64]
    error: float
    """Of its outputs, from those of another run of the first harness."""


def read_records(instrumentation: bytes) -> NDArray[np.int64]:
    return np.frombuffer(instrumentation, np.int64).reshape(-1, RECORD_LENGTH, 2)


def summary(logarithms: Sequence[float] | NDArray[np.float64]) -> Outcome:
    """Of ratios, of which a few may have been disturbed."""
    middle = float(np.median(logarithms))
    spread = 1.4826 * float(np.median(np.abs(np.subtract(logarithms, middle))))
    return Outcome(TIMED, float(np.exp(middle)), len(logarithms), spread)


def standard_error(spread: float, samples: int) -> float:
    """Of a median, which is a quarter more than a mean's."""
    return 1.25 * spread / math.sqrt(max(samples, 1))
