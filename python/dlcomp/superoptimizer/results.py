"""What the superoptimizer is asked for, and what it reports. Imports neither MLIR nor onnx."""

from dataclasses import dataclass

from dlcomp.compiler.backends import require_feature
from dlcomp.errors import DlcompError
from dlcomp.runtime.arguments import check_duration

METHODS = ("mcmc", "hill", "paper")
"""Metropolis-Hastings; hill climbing; and the first with one cost, on uniform inputs."""


@dataclass(frozen=True)
class Effort:
    seconds: float
    seed: int = 0
    target: str = "host"
    method: str = "mcmc"
    patience: float | None = None
    """The seconds without a gain after which a piece is left."""
    proof_seconds: float | None = None
    threads: int | None = None
    scheduler: str | None = None
    cache: bool = True

    def __post_init__(self) -> None:
        check_duration("seconds", self.seconds)
        require_feature(self.target, "superopt")
        if type(self.seed) is not int:
            raise DlcompError(f"seed must be an integer, not {self.seed!r}")


@dataclass(frozen=True)
class PieceResult:
    function: str
    place: str
    is_replaced: bool
    reason: str
    instructions_before: int
    instructions_after: int
    cycles_before: float | None = None
    cycles_after: float | None = None
    counterexamples: int = 0
    undecided: int = 0
    is_cached: bool = False

    def __str__(self) -> str:
        where = " ".join(filter(None, [f"@{self.function}", self.place]))
        if not self.is_replaced:
            return f"{where}: kept, as {self.reason}"
        return (
            f"{where}: proved{' before' * self.is_cached}, {self.instructions_before} -> "
            f"{self.instructions_after} instructions, {self.cycles_before:g} -> "
            f"{self.cycles_after:g} cycles"
        )


@dataclass(frozen=True)
class LeftAlone:
    op: str
    reason: str
    count: int
    first_place: str

    def __str__(self) -> str:
        others = f" and {self.count - 1} more" * (self.count > 1)
        return f"{self.op} at {self.first_place or 'one place'}{others}: left, as {self.reason}"


@dataclass(frozen=True)
class Findings:
    pieces: list[PieceResult]
    accesses_removed: int
    left_alone: list[LeftAlone]
    proposals: int
    seconds: float

    def __str__(self) -> str:
        accesses = [f"{self.accesses_removed} loads and stores are proved needless"]
        total = f"{self.proposals:,} proposals in {self.seconds:.1f} s"
        lines = [*self.pieces, *accesses * bool(self.accesses_removed), *self.left_alone, total]
        return "\n".join(map(str, lines))
