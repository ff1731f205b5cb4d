"""Times a function."""

import statistics
import time
from collections.abc import Callable
from typing import TypedDict

WARM_UP_SHARE = 0.2
MIN_RUNS = 3


class Timing(TypedDict):
    median_ms: float
    best_ms: float
    runs: int


def time_calls(function: Callable[[], object], seconds: float) -> Timing:
    """Warms `function` up, then calls it for about `seconds`."""
    sample(function, seconds * WARM_UP_SHARE)
    samples = sample(function, seconds)
    return Timing(median_ms=statistics.median(samples), best_ms=min(samples), runs=len(samples))


def sample(function: Callable[[], object], seconds: float, fewest: int = MIN_RUNS) -> list[float]:
    milliseconds: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(milliseconds) < fewest:
        function()
        milliseconds.append((time.perf_counter() - start) * 1e3)
    return milliseconds
