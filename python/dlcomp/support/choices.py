"""The points at which a heuristic could have decided otherwise. Imports neither MLIR nor onnx.

A heuristic names each decision, with its own answer and the others that it could work with. That is
all there is to a tuning space, so the space follows the kernel and the target as the default does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

Choices = Mapping[str, int]
"""Answers by the name of the decision. The heuristic takes those that are left out."""

UNMODELLED = 1.01
"""The estimate for an option that no model speaks of: a little worse than the default."""
THREAD_SPLIT = "thread_"
"""Begins the names of the decisions that make no difference to one thread."""


@dataclass(frozen=True)
class Decision:
    name: str
    default: int
    taken: int
    estimates: Mapping[int, float]
    """For each option, its time over the default's, by the heuristic's own model."""

    @property
    def options(self) -> list[int]:
        return sorted(self.estimates)


@dataclass(frozen=True)
class Site:
    """A decision about an op, which shapes the kernels that it becomes."""

    key: str
    """Equal for ops of one kind, attributes and types."""
    decision: Decision
    nodes: frozenset[str]


@dataclass(frozen=True)
class Chooser:
    given: Choices | None = None
    """None if nobody is tuning. Nothing is then estimated or recorded."""
    decisions: list[Decision] = field(default_factory=list)
    prefix: str = ""

    def within(self, part: str) -> Chooser:
        return Chooser(self.given, self.decisions, f"{self.prefix}{part}.")

    def __call__(
        self,
        name: str,
        default: int,
        options: Iterable[int],
        cost: Callable[[int], float] | None = None,
    ) -> int:
        """An answer that is no option, as one from another shape may be, counts as the nearest."""
        if self.given is None or len(values := sorted({default, *options})) == 1:
            return default
        wanted = self.given.get(name := self.prefix + name, default)
        taken = min(values, key=lambda value: abs(value - wanted))
        if cost is not None and (usual := cost(default)) > 0:
            estimates = {value: cost(value) / usual for value in values}
        else:
            estimates = dict.fromkeys(values, UNMODELLED) | {default: 1.0}
        self.decisions.append(Decision(name, default, taken, estimates))
        return taken

    def whether(self, name: str, default: bool) -> bool:
        return bool(self(name, int(default), (0, 1)))


def departures(decisions: Iterable[Decision]) -> dict[str, int]:
    """The fewest choices that lead to these decisions."""
    return {x.name: x.taken for x in decisions if x.taken != x.default}


def divisors(number: int, most: int) -> list[int]:
    return [n for n in range(1, most + 1) if number % n == 0]


def doublings(lowest: int, highest: int) -> list[int]:
    return [lowest << n for n in range((highest // lowest).bit_length())]
