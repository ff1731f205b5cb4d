"""One kernel that is being tuned: what has been tried for it, and what to try next."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from dlcomp.compiler.tuning_log import Steps, Trial, identity_of
from dlcomp.runtime.measuring.trials import TIMED, standard_error
from dlcomp.support.choices import THREAD_SPLIT, Choices, Decision, departures
from dlcomp.tuning.cost_models import Example
from dlcomp.tuning.explorer import Explorer
from dlcomp.tuning.jobs import BuildInput, BuildResult, Kernel

FAILURE_COST = 1.0
LEAST_SPREAD = 0.01
LEAST_GAIN = 0.01


@dataclass(frozen=True)
class Declared:
    steps: Steps
    intrinsics: Mapping[str, str]
    decisions: Sequence[Decision]


Recipe = Callable[[Choices], Declared | None]
"""Makes the schedules of a space that an author has declared. None is for an illegal one."""


@dataclass
class Tried:
    """One schedule, with all its timings."""

    choices: Choices
    steps: Steps
    trials: list[Trial] = field(default_factory=list)
    library: bytes | None = None
    """Once it has passed the check."""

    @property
    def has_failed(self) -> bool:
        return any(x.status != TIMED for x in self.trials)

    @property
    def samples(self) -> int:
        return sum(x.samples for x in self.trials)

    @property
    def cost(self) -> float:
        """The logarithm of its time over the default's."""
        if self.has_failed or not self.samples:
            return FAILURE_COST
        return sum(math.log(x.ratio or 1) * x.samples for x in self.trials) / self.samples

    def at_worst(self, spread: float, errors: float = 1.0) -> float:
        """The cost, with so many standard errors of a median added."""
        return self.cost + errors * standard_error(spread, self.samples)

    def example(self) -> Example:
        return Example(self.trials[0].features, self.cost, min(1 + self.samples / 6, 4))


def add_trial(tried: dict[str, Tried], trial: Trial) -> Tried:
    """An op's choices have no steps."""
    identity = identity_of(trial.steps or [[dict(trial.choices)]])
    (own := tried.setdefault(identity, Tried(trial.choices, trial.steps))).trials.append(trial)
    return own


@dataclass
class Task:
    key: str
    kernel: Kernel
    default: BuildResult
    seconds: float
    """That a run of the model spends in it."""
    slots: int
    traits: Mapping[str, float]
    explorer: Explorer
    threads: int
    recipe: Recipe | None = None
    tried: dict[str, Tried] = field(default_factory=dict)
    is_exhausted: bool = False

    def __post_init__(self) -> None:
        self.widen(self.default.decisions)
        self.explorer.claim({})
        self.explorer.search.tell({}, 0.0)

    def widen(self, decisions: Sequence[Decision]) -> None:
        """One thread could not tell a split among threads from another, and any might win."""
        self.explorer.widen(x for x in decisions if self.threads > 1 or THREAD_SPLIT not in x.name)

    def build_input(self, choices: Choices) -> BuildInput | None:
        if self.recipe is None:
            return BuildInput(self.kernel, choices)
        if (declared := self.recipe(choices)) is None:
            return None
        self.widen(declared.decisions)
        taken = departures(declared.decisions)
        return BuildInput(self.kernel, taken, declared.steps, declared.intrinsics)

    def rebuild_input(self, tried: Tried) -> BuildInput:
        declared = self.recipe(tried.choices) if self.recipe else None
        return BuildInput(self.kernel, None, tried.steps, declared.intrinsics if declared else {})

    def record(self, trial: Trial) -> Tried:
        tried = add_trial(self.tried, trial)
        self.explorer.claim(tried.choices)
        self.explorer.search.tell(tried.choices, tried.at_worst(self.spread, 0.5))
        return tried

    @property
    def known(self) -> set[str]:
        return {identity_of(self.default.steps), *self.tried}

    @property
    def spread(self) -> float:
        spreads = [x.spread for own in self.tried.values() for x in own.trials if x.samples > 2]
        # That of a few samples tends to come out too small.
        return max(LEAST_SPREAD, 1.3 * statistics.fmean(spreads[-64:])) if spreads else 0.05

    def leaders(self, errors: float) -> list[Tried]:
        """Those that beat the default by so many standard errors, the surest first."""
        spread = self.spread
        ranked = sorted(self.tried.values(), key=lambda x: x.at_worst(spread, max(errors, 1)))
        return [x for x in ranked if x.at_worst(spread, errors) < -LEAST_GAIN]

    def winner(self) -> Tried | None:
        """The luckiest of many timings looks better than it is, so one timing is not enough."""
        return next((x for x in self.leaders(1.5) if len(x.trials) > 1), None)

    def distance(self, key: str, traits: Mapping[str, float]) -> float:
        """To another kernel. One of other ops is as far as one of four times the size."""
        names = self.traits.keys() | traits.keys()
        apart = sum(abs(self.traits.get(x, 0) - traits.get(x, 0)) for x in names)
        return apart + 8 * (key.rpartition("_")[0] != self.key.rpartition("_")[0])
