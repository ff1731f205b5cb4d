"""Times engines against each other, each in its own process, in alternating rounds."""

import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np

from dlcomp.cli.check.compare import Arrays
from dlcomp.cli.timing import sample
from dlcomp.runtime.comparison import largest_error
from engines import ENGINES, Setup
from processes import new_process

_WARM_UP_SECONDS = 0.3
Run = Callable[[], Arrays]
_run: Run
"""In an engine's process."""


@dataclass(frozen=True)
class Comparison:
    milliseconds: dict[str, float]
    """For each engine, the geometric mean over the rounds of each round's median."""
    outputs: dict[str, Arrays]

    def error(self, engine: str, against: str) -> float:
        return largest_error(self.outputs[engine], self.outputs[against])

    def distance(self, engine: str, exact: Arrays) -> float:
        """The Euclidean one, over the length of `exact`."""
        wanted, got = (
            np.concatenate([outputs[name].ravel() for name in exact]).astype(np.float64)
            for outputs in (exact, self.outputs[engine])
        )
        return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))


def compare(engines: Sequence[str], setup: Setup, rounds: int, seconds: float) -> Comparison:
    print(f"{setup.path.stem}: threads={setup.threads}", file=sys.stderr)
    return compare_runs({x: partial(_inference, x, setup) for x in engines}, rounds, seconds)


def _inference(engine: str, setup: Setup) -> Run:
    return partial(ENGINES[engine](setup), setup.inputs)


def compare_runs(
    loaders: Mapping[str, Callable[[], Run]], rounds: int, seconds: float
) -> Comparison:
    """The turns are short, so that a shared machine's changes of speed reach all engines alike."""
    times: dict[str, list[float]] = {engine: [] for engine in loaders}
    with ExitStack() as stack:
        processes = {engine: stack.enter_context(new_process()) for engine in loaders}
        outputs = {x: processes[x].submit(_load, load).result() for x, load in loaders.items()}
        for turn in range(rounds):
            for engine in reversed(times) if turn % 2 else times:
                times[engine].append(processes[engine].submit(_take_turn, seconds).result())
    return Comparison(
        {engine: statistics.geometric_mean(x) for engine, x in times.items()}, outputs
    )


def _load(load: Callable[[], Run]) -> Arrays:
    """Gives the outputs of the first run."""
    global _run
    _run = load()
    first = {name: x.copy() for name, x in _run().items()}
    _take_turn(_WARM_UP_SECONDS)
    return first


def _take_turn(seconds: float) -> float:
    return take_turn(_run, seconds)


def take_turn(run: Callable[[], object], seconds: float) -> float:
    """The median milliseconds of a run, after one that refills the caches and wakes the threads."""
    run()
    samples = sample(run, seconds, fewest=1)
    _wait_until_idle()
    return statistics.median(samples)


def _wait_until_idle() -> None:
    """An engine's threads spin after a run, and would slow down the next engine's."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return
