"""What a run of the tuner has found."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class KernelResult:
    key: str
    share: float
    """Of the model's time."""
    trials: int
    """In this run and earlier ones."""
    speedup: float
    choices: dict[str, int]


@dataclass(frozen=True)
class TuningResult:
    """It stands for its log wherever a path is taken."""

    log: Path
    default_seconds: float
    tuned_seconds: float
    trials: int
    kernels: list[KernelResult] = field(repr=False)
    algorithms: dict[str, dict[str, int]] = field(repr=False)
    curve: list[tuple[int, float]] = field(repr=False)
    """Counts of trials, and the estimated seconds of a run with the best found by then."""

    @property
    def speedup(self) -> float:
        return self.default_seconds / self.tuned_seconds

    def __fspath__(self) -> str:
        return str(self.log)
