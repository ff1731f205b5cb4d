"""Times engines against each other, each in its own process, in alternating rounds."""

import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dlcomp.cli.compare import Arrays, relative_error
from engines import Setup, time_engine
from processes import in_new_process


@dataclass(frozen=True)
class Race:
    milliseconds: dict[str, float]
    """For each engine, the median over the rounds of each round's median."""
    outputs: dict[str, Arrays]

    def error(self, engine: str, against: str) -> float:
        expected = self.outputs[against]
        return max(relative_error(self.outputs[engine][name], expected[name]) for name in expected)

    def distance(self, engine: str, exact: Arrays) -> float:
        """The Euclidean one, over the length of `exact`."""
        wanted, got = (
            np.concatenate([outputs[name].ravel() for name in exact]).astype(np.float64)
            for outputs in (exact, self.outputs[engine])
        )
        return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))


def race(engines: Sequence[str], setup: Setup, rounds: int, seconds: float) -> Race:
    """An engine's threads spin after a run, so in one process they would slow down the next's."""
    times: dict[str, list[float]] = {engine: [] for engine in engines}
    outputs = {}
    for turn in range(rounds):
        progress = f"{setup.path.stem}: threads={setup.threads}, round {turn + 1} of {rounds}"
        print(progress, file=sys.stderr)
        for engine in reversed(engines) if turn % 2 else engines:
            milliseconds, outputs[engine] = in_new_process(time_engine, engine, setup, seconds)
            times[engine].append(milliseconds)
    return Race({engine: statistics.median(each) for engine, each in times.items()}, outputs)
