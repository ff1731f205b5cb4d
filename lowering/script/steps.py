"""The steps that only a script's loops can take.

The kernels' steps apply too, except `VersionLoops`, `FuseRows`, `BlockK`, `Dot` and `Prefetch`.
"""

from dataclasses import dataclass

from dlcomp.errors import DlcompError
from dlcomp.lowering.schedule.steps import Step
from dlcomp.support.choices import Choices


@dataclass(frozen=True)
class Skew(Step, stored_as="skew"):
    """Adds `factor` times the counter of `outer` to that of `loop`."""

    loop: str
    outer: str
    factor: int


@dataclass(frozen=True)
class Bind(Step, stored_as="bind"):
    """Runs `loop` along an `axis` of a GPU's grid. On a CPU, that is a parallel loop."""

    loop: str
    axis: str


@dataclass(frozen=True)
class Interleave(Step, stored_as="interleave"):
    """Takes `count` iterations of `loop` through its body together, as the unrolled `inner`."""

    loop: str
    count: int
    inner: str


@dataclass(frozen=True)
class ComputeAt(Step, stored_as="computeat"):
    """Computes, in each iteration of `loop`, just the part of `buffer` that it reads."""

    buffer: str
    loop: str


@dataclass(frozen=True)
class CacheRead(Step, stored_as="cacheread"):
    """Copies what an iteration of `loop` reads of `buffer` into `name`, in the order of use.

    An empty `loop` stands for the whole script.
    """

    buffer: str
    loop: str
    name: str


@dataclass(frozen=True)
class CacheWrite(Step, stored_as="cachewrite"):
    """Keeps what an iteration of `loop` writes of `buffer` in `name`, and stores it at the end."""

    buffer: str
    loop: str
    name: str


@dataclass(frozen=True)
class Fetch(Step, stored_as="fetch"):
    """Fetches into the cache what `loop` will use of `buffer`, `distance` iterations ahead."""

    buffer: str
    loop: str
    distance: int


@dataclass(frozen=True)
class Substitute(Step, stored_as="substitute"):
    """Does `loop`, with all that is inside it, by an `intrinsic` that behaves the same."""

    loop: str
    intrinsic: str


@dataclass(frozen=True)
class Auto(Step, stored_as="auto"):
    """Schedules the whole script anew."""


@dataclass(frozen=True)
class AutoWith(Step, stored_as="autowith"):
    """As `Auto`, with other answers to its decisions. Each of the `choices` is `name=number`."""

    choices: tuple[str, ...]

    @staticmethod
    def of(choices: Choices) -> "AutoWith":
        return AutoWith(tuple(f"{name}={value}" for name, value in sorted(choices.items())))

    def parsed(self) -> Choices:
        try:
            return {name: int(value) for name, value in (x.split("=") for x in self.choices)}
        except ValueError:
            raise DlcompError("each choice must be of the form name=number") from None
