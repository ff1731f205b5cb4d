"""Times engines against each other, each in its own process, in alternating rounds."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from dlcomp.cli.check.compare import Arrays
from dlcomp.cli.timing import sample
from dlcomp.runtime.comparison import largest_error
from engines import ENGINES, Setup
from processes import new_process

_WARM_UP_TURNS = 3
_LONGEST_ROUND_SECONDS = 3
"""On average. A model that takes longer gets fewer rounds."""
Run = Callable[[], Arrays]
Loaders = Mapping[str, Callable[[], Run]]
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
    return compare_runs(inferences(engines, setup), rounds, seconds)


def inferences(engines: Sequence[str], setup: Setup) -> Loaders:
    return {engine: partial(_inference, engine, setup) for engine in engines}


def _inference(engine: str, setup: Setup) -> Run:
    return partial(ENGINES[engine](setup), setup.inputs)


@contextmanager
def processes_for(engines: Iterable[str]) -> Iterator[dict[str, Executor]]:
    with ExitStack() as stack:
        yield {engine: stack.enter_context(new_process()) for engine in engines}


def compare_runs(loaders: Loaders, rounds: int, seconds: float) -> Comparison:
    with processes_for(loaders) as processes:
        return compare_in(processes, loaders, rounds, seconds)


def compare_in(
    processes: Mapping[str, Executor], loaders: Loaders, rounds: int, seconds: float
) -> Comparison:
    """The turns are short, so that a shared machine's changes of speed reach all engines alike."""
    times: dict[str, list[float]] = {engine: [] for engine in loaders}
    outputs = {x: processes[x].submit(_load, load, seconds).result() for x, load in loaders.items()}
    deadline = time.perf_counter() + rounds * _LONGEST_ROUND_SECONDS
    for turn in range(rounds):
        for engine in reversed(times) if turn % 2 else times:
            times[engine].append(processes[engine].submit(_take_turn, seconds).result())
        if turn % 2 and time.perf_counter() > deadline:
            break
    return Comparison(
        {engine: statistics.geometric_mean(x) for engine, x in times.items()}, outputs
    )


def _load(load: Callable[[], Run], seconds: float) -> Arrays:
    """Gives the outputs of the first run."""
    global _run
    _run = load()
    first = {name: x.copy() for name, x in _run().items()}
    _take_turn(_WARM_UP_TURNS * seconds)
    return first


def _take_turn(seconds: float) -> float:
    return take_turn(_run, seconds)


def take_turn(run: Callable[[], object], seconds: float) -> float:
    """The median milliseconds of a run, after one that refills the caches and wakes the threads."""
    run()
    samples = sample(run, seconds, fewest=1)
    wait_until_idle()
    return statistics.median(samples)


def wait_until_idle() -> None:
    """An engine's threads spin after a run, and would slow down the next engine's."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return
