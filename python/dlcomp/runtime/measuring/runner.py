"""Checks and times candidates, in a child process that one may crash. A hang kills it too.

A candidate is timed in its place in the running model, so it finds the caches, the data and the
threads as it would in use. One run tries a candidate at every call.
"""

import ctypes
import math
import signal
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlcomp.errors import DlcompError
from dlcomp.runtime.children import Report
from dlcomp.runtime.comparison import TOLERANCE, relative_error
from dlcomp.runtime.container import read_container
from dlcomp.runtime.inputs import Array
from dlcomp.runtime.loader import load_library
from dlcomp.runtime.measuring.trials import (
    TABLE,
    TIMED,
    WRONG,
    Candidate,
    Comparison,
    Harness,
    Outcome,
    Request,
    Slot,
    Timings,
    Trials,
    Written,
    read_records,
    summary,
)
from dlcomp.runtime.model import Model

HOPELESS = 2.5
"""A candidate that is checked at so many times the default's time is not timed again."""
_SLOWEST = 50
"""Times the default's. Beyond it, and the request's timeout, a candidate hangs."""
_LEAST_SECONDS, _MOST_REPEATS, _MOST_RUNS = 0.15, 15, 400
_CLOCK_NOISE = 1e-4

_loaded: dict[str, "_LoadedHarness"] = {}
"""The harnesses of the last request, by key."""


def answer(request: Request, harnesses: Sequence[Harness | str], announce: Report) -> list[Any]:
    """A key stands for a harness that was in the request before.

    `announce` gets the number of a candidate that is about to run alone, to blame for a crash.
    """
    global _loaded
    chosen = [_loaded[x] if isinstance(x, str) else _LoadedHarness(x) for x in harnesses]
    _loaded = {x.spec.key: x for x in chosen}
    if isinstance(request, Comparison):
        return _compare_models(chosen, request)
    return _time_candidates(chosen[0], request, announce)


@contextmanager
def _dying_after(seconds: float) -> Iterator[None]:
    before, _ = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, before)


class _Code:
    """A loaded kernel. A tuner tries more of them than a process may keep mapped."""

    def __init__(self, kernel: str, library: bytes) -> None:
        self._library = load_library(library, ctypes.CDLL)
        self.address = ctypes.cast(self._library[kernel], ctypes.c_void_p).value or 0
        self._unload = ctypes.CDLL(None).dlclose

    def __del__(self) -> None:
        self._unload(ctypes.c_void_p(self._library._handle))


class _LoadedHarness:
    def __init__(self, harness: Harness) -> None:
        self.spec, self.model = harness, Model(read_container(harness.model), harness.threads)
        self.defaults = {name: _Code(name, library) for name, library in harness.defaults.items()}
        self.table = np.array([self.defaults[x.kernel].address for x in harness.slots], np.int64)
        self.usual: tuple[float, NDArray[np.float64]] | None = None

    def run(self, addresses: Mapping[int, int], timeout: float) -> tuple[float, dict[str, Any]]:
        """With other kernels in some slots. Gives the seconds and the outputs."""
        table = self.table.copy()
        table[list(addresses)] = list(addresses.values())
        with _dying_after(timeout):
            start = time.perf_counter()
            outputs = self.model.run({**self.spec.inputs, TABLE: table})
            return time.perf_counter() - start, outputs

    def profile(self) -> list[NDArray[np.float64]]:
        """Of the last run: by slot, the seconds, operations and bytes."""
        records = read_records(self.model._instrumentation())
        values, clock = records[records[:, 0, 0] < len(self.table)].T
        figures = ((clock[3] - clock[2]) / 1e9, values[1], values[2])
        return [np.bincount(values[0], x, len(self.table)).astype(np.float64) for x in figures]


def _compare_models(harnesses: Sequence[_LoadedHarness], comparison: Comparison) -> list[Timings]:
    codes = [{x: _Code(x, y) for x, y in own.items()} for own in comparison.replacements]
    tables = [
        {n: own[x.kernel].address for n, x in enumerate(harness.spec.slots) if x.kernel in own}
        for harness, own in zip(harnesses, codes or [{}] * len(harnesses), strict=True)
    ]
    timeout, fewest = comparison.timeout, comparison.fewest_runs
    _, expected = harnesses[0].run({}, timeout)
    errors = [_distance(x.run(y, timeout)[1], expected) for x, y in zip(harnesses, tables)]
    timings: list[list[tuple[Any, ...]]] = [[] for _ in harnesses]
    deadline, last = time.monotonic() + comparison.seconds, harnesses[-1]
    for repeat in count():
        if repeat >= fewest and (repeat >= _MOST_RUNS or time.monotonic() > deadline):
            break
        for number in range(len(harnesses))[:: -1 if repeat % 2 else 1]:
            if harnesses[number] is not last:  # The other's weights have filled the caches.
                (last := harnesses[number]).run(tables[number], timeout)
            timings[number].append((last.run(tables[number], timeout)[0], *last.profile()))
    columns = ([np.array(column) for column in zip(*own)] for own in timings)
    return [Timings(a, b, c[0], d[0], error) for (a, b, c, d), error in zip(columns, errors)]


def _distance(actual: Any, expected: Any) -> float:
    """Of outputs by name, sequences, tensors or empty optionals."""
    if isinstance(expected, dict):
        return _distance([*actual.values()], [*expected.values()])
    if isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        return max(map(_distance, actual, expected), default=0.0)
    if isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray):
        return relative_error(actual, expected)
    return 0.0 if actual is None and expected is None else math.inf


def _time_candidates(harness: _LoadedHarness, trials: Trials, announce: Report) -> list[Outcome]:
    if harness.usual is None:
        harness.usual = harness.run({}, Comparison.timeout)[0], harness.profile()[0]
    (whole, usual), slots = harness.usual, defaultdict(list)
    for number in np.flatnonzero(usual).tolist():
        slots[harness.spec.slots[number].kernel].append(number)
    codes = [_Code(x.kernel, x.library) for x in trials.candidates]
    checker = _Checker(harness, trials, codes, announce)
    checker.run({own[0] for own in slots.values()})
    outcomes = checker.outcomes
    to_time = defaultdict(list)
    for number, candidate in enumerate(trials.candidates):
        if outcomes[number].status == TIMED and not outcomes[number].samples:
            to_time[candidate.kernel].append(number)
    batches = max((-(-len(own) // len(slots[x])) for x, own in to_time.items()), default=0)
    wanted = int(_LEAST_SECONDS / (2 * whole * batches)) if batches else 0
    timeout, samples = trials.timeout + _SLOWEST * whole, defaultdict(list)

    def seconds(assignment: Mapping[int, int]) -> NDArray[np.float64]:
        harness.run({slot: codes[number].address for slot, number in assignment.items()}, timeout)
        return np.log(harness.profile()[0] + 1e-9)

    before = seconds({})
    for turn in range(batches * max(trials.repeats, min(wanted, _MOST_REPEATS))):
        assignment = {
            slot: own[(turn * len(slots[kernel]) + place) % len(own)]
            for kernel, own in to_time.items()
            for place, slot in enumerate(slots[kernel])
        }
        during, after = seconds(assignment), seconds({})
        for slot, number in assignment.items():
            samples[number].append(during[slot] - (before[slot] + after[slot]) / 2)
        before = after
    return [
        replace(summary(samples[n]), error=x.error) if n in samples else x
        for n, x in enumerate(outcomes)
    ]


class _Checker:
    """Stops the model at a call of each kernel, and runs the candidates on its arguments."""

    def __init__(
        self, harness: _LoadedHarness, trials: Trials, codes: Sequence[_Code], announce: Report
    ) -> None:
        self.harness, self.trials, self.codes, self.announce = harness, trials, codes, announce
        self.outcomes = [Outcome(TIMED) for _ in codes]
        self.waiting: dict[str, list[tuple[int, Candidate]]] = defaultdict(list)
        for number, candidate in enumerate(trials.candidates):
            if not candidate.is_checked:
                self.waiting[candidate.kernel].append((number, candidate))
        self.failure: BaseException | None = None

    def run(self, places: set[int]) -> None:
        slots = self.harness.spec.slots
        stops = {n: self._stop(slots[n]) for n in places if slots[n].kernel in self.waiting}
        addresses = {n: ctypes.cast(x, ctypes.c_void_p).value or 0 for n, x in stops.items()}
        self.harness.run(addresses, Comparison.timeout)
        if self.failure or self.waiting:
            raise DlcompError(f"cannot check the candidates: {self.failure or 'one never ran'}")

    def _stop(self, slot: Slot) -> Any:
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * slot.words)
        default = signature(self.harness.defaults[slot.kernel].address)

        def stop(*words: int) -> None:
            try:
                if waiting := self.waiting.pop(slot.kernel, None):
                    kernels = {n: signature(self.codes[n].address) for n, _ in waiting}
                    self._compare(default, kernels, [_array(x, words) for x in slot.written], words)
            except BaseException as error:  # ctypes would only print it.
                self.failure = error
            default(*words)

        return signature(stop)

    def _compare(
        self, default: Any, kernels: Mapping[int, Any], buffers: list[Array], words: Sequence[int]
    ) -> None:
        """The buffers may still have the last run's results, which would hide a missing store."""
        saved, random = [x.copy() for x in buffers], np.random.default_rng(0)
        noise = [random.random(x.shape, np.float32) for x in buffers]
        starts = [x if y.dtype.kind == "f" else x > 0.5 for x, y in zip(noise, buffers)]

        def seconds(kernel: Any, timeout: float) -> float:
            for buffer, start in zip(buffers, starts):
                buffer[...] = start
            with _dying_after(timeout):
                began = time.perf_counter()
                kernel(*words)
                return time.perf_counter() - began

        usual = seconds(default, Comparison.timeout)
        expected, timeout = [x.copy() for x in buffers], self.trials.timeout + _SLOWEST * usual
        limit = HOPELESS * usual + _CLOCK_NOISE
        for number, kernel in kernels.items():
            self.announce(number)
            took = seconds(kernel, timeout)
            error = max(map(_error, buffers, expected), default=0.0)
            if error > TOLERANCE:
                self.outcomes[number] = Outcome(WRONG, error=error)
            elif took > limit and (took := seconds(kernel, timeout)) > limit:
                self.outcomes[number] = Outcome(TIMED, took / usual, 1, error=error)
            else:
                self.outcomes[number] = Outcome(TIMED, error=error)
        self.announce()
        for buffer, contents in zip(buffers, saved):
            buffer[...] = contents


def _error(actual: Array, expected: Array) -> float:
    return 0.0 if np.array_equal(actual, expected) else relative_error(actual, expected)


def _array(written: Written, words: Sequence[int]) -> Array:
    dynamic, dtype = iter(words[written.word + 1 :]), np.dtype(written.dtype)
    length = math.prod(next(dynamic) if size is None else size for size in written.shape)
    memory = (ctypes.c_char * (length * dtype.itemsize)).from_address(words[written.word])
    return np.frombuffer(memoryview(memory), dtype)
