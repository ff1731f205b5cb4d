"""The process that runs candidates. It may die of one, and ends itself if one hangs.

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
    RECORD_LENGTH,
    TABLE,
    TIMED,
    WRONG,
    Candidate,
    Laps,
    Outcome,
    Race,
    Rig,
    Slot,
    Trials,
    Written,
    summary,
)
from dlcomp.runtime.model import Model

HOPELESS = 2.5
"""A candidate that is checked at so many times the default's time is not timed again."""
_SLOWEST = 50
"""Times the default's. Beyond it, and the request's patience, a candidate hangs."""
_LEAST_SECONDS, _MOST_REPEATS, _MOST_LAPS = 0.15, 15, 400
_CLOCK_NOISE = 1e-4

_loaded: dict[str, "_Loaded"] = {}
"""The rigs of the last request, by key."""


def answer(request: Trials | Race, rigs: Sequence[Rig | str], announce: Report) -> list[Any]:
    """A key stands for a rig that was in the request before.

    `announce` gets the number of a candidate that is about to run alone, to blame for a crash.
    """
    global _loaded
    chosen = [_loaded[x] if isinstance(x, str) else _Loaded(x) for x in rigs]
    _loaded = {x.rig.key: x for x in chosen}
    if isinstance(request, Race):
        return _race(chosen, request)
    return _try(chosen[0], request, announce)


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


class _Loaded:
    def __init__(self, rig: Rig) -> None:
        self.rig, self.model = rig, Model(read_container(rig.model), rig.threads)
        self.defaults = {name: _Code(name, library) for name, library in rig.defaults.items()}
        self.table = np.array([self.defaults[x.kernel].address for x in rig.slots], np.int64)
        self.usual: tuple[float, NDArray[np.float64]] | None = None

    def run(self, addresses: Mapping[int, int], patience: float) -> tuple[float, dict[str, Any]]:
        """With other kernels in some slots. Gives the seconds and the outputs."""
        table = self.table.copy()
        table[list(addresses)] = list(addresses.values())
        with _dying_after(patience):
            start = time.perf_counter()
            outputs = self.model.run({**self.rig.inputs, TABLE: table})
            return time.perf_counter() - start, outputs

    def notes(self) -> list[NDArray[np.float64]]:
        """Of the last run: by slot, the seconds, operations and bytes."""
        notes = np.frombuffer(self.model._notes(), np.int64).reshape(-1, RECORD_LENGTH, 2)
        values, clock = notes[notes[:, 0, 0] < len(self.table)].T
        figures = ((clock[3] - clock[2]) / 1e9, values[1], values[2])
        return [np.bincount(values[0], x, len(self.table)).astype(np.float64) for x in figures]


def _race(rigs: Sequence[_Loaded], race: Race) -> list[Laps]:
    codes = [{x: _Code(x, y) for x, y in own.items()} for own in race.replacements]
    tables = [
        {n: own[x.kernel].address for n, x in enumerate(rig.rig.slots) if x.kernel in own}
        for rig, own in zip(rigs, codes or [{}] * len(rigs), strict=True)
    ]
    _, expected = rigs[0].run({}, race.patience)
    errors = [_distance(x.run(y, race.patience)[1], expected) for x, y in zip(rigs, tables)]
    laps: list[list[tuple[Any, ...]]] = [[] for _ in rigs]
    deadline, last = time.monotonic() + race.seconds, rigs[-1]
    for lap in count():
        if lap >= race.fewest_laps and (lap >= _MOST_LAPS or time.monotonic() > deadline):
            break
        for number in range(len(rigs))[:: -1 if lap % 2 else 1]:
            if (rig := rigs[number]) is not last:  # The other's weights have filled the caches.
                rig.run(tables[number], race.patience)
            laps[number].append((rig.run(tables[number], race.patience)[0], *rig.notes()))
            last = rig
    columns = ([np.array(column) for column in zip(*own)] for own in laps)
    return [Laps(a, b, c[0], d[0], error) for (a, b, c, d), error in zip(columns, errors)]


def _distance(actual: Any, expected: Any) -> float:
    """Of outputs by name, sequences, tensors or empty optionals."""
    if isinstance(expected, dict):
        return _distance([*actual.values()], [*expected.values()])
    if isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
        return max(map(_distance, actual, expected), default=0.0)
    if isinstance(expected, np.ndarray) and isinstance(actual, np.ndarray):
        return relative_error(actual, expected)
    return 0.0 if actual is None and expected is None else math.inf


def _try(rig: _Loaded, trials: Trials, announce: Report) -> list[Outcome]:
    if rig.usual is None:
        rig.usual = rig.run({}, Race.patience)[0], rig.notes()[0]
    (whole, usual), slots = rig.usual, defaultdict(list)
    for number in np.flatnonzero(usual).tolist():
        slots[rig.rig.slots[number].kernel].append(number)
    codes = [_Code(x.kernel, x.library) for x in trials.candidates]
    checker = _Checker(rig, trials, codes, announce)
    checker.run({own[0] for own in slots.values()})
    outcomes = checker.outcomes
    entrants = defaultdict(list)
    for number, candidate in enumerate(trials.candidates):
        if outcomes[number].status == TIMED and not outcomes[number].samples:
            entrants[candidate.kernel].append(number)
    heats = max((-(-len(own) // len(slots[x])) for x, own in entrants.items()), default=0)
    wanted = int(_LEAST_SECONDS / (2 * whole * heats)) if heats else 0
    patience, samples = trials.patience + _SLOWEST * whole, defaultdict(list)

    def seconds(lineup: Mapping[int, int]) -> NDArray[np.float64]:
        rig.run({slot: codes[number].address for slot, number in lineup.items()}, patience)
        return np.log(rig.notes()[0] + 1e-9)

    before = seconds({})
    for turn in range(heats * max(trials.repeats, min(wanted, _MOST_REPEATS))):
        lineup = {
            slot: own[(turn * len(slots[kernel]) + place) % len(own)]
            for kernel, own in entrants.items()
            for place, slot in enumerate(slots[kernel])
        }
        during, after = seconds(lineup), seconds({})
        for slot, number in lineup.items():
            samples[number].append(during[slot] - (before[slot] + after[slot]) / 2)
        before = after
    return [
        replace(summary(samples[n]), error=x.error) if n in samples else x
        for n, x in enumerate(outcomes)
    ]


class _Checker:
    """Stops the model at a call of each kernel, and runs the candidates on its arguments."""

    def __init__(
        self, rig: _Loaded, trials: Trials, codes: Sequence[_Code], announce: Report
    ) -> None:
        self.rig, self.trials, self.codes, self.announce = rig, trials, codes, announce
        self.outcomes = [Outcome(TIMED) for _ in codes]
        self.waiting: dict[str, list[tuple[int, Candidate]]] = defaultdict(list)
        for number, candidate in enumerate(trials.candidates):
            if not candidate.is_checked:
                self.waiting[candidate.kernel].append((number, candidate))
        self.failure: BaseException | None = None

    def run(self, places: set[int]) -> None:
        slots = self.rig.rig.slots
        stops = {n: self._stop(slots[n]) for n in places if slots[n].kernel in self.waiting}
        addresses = {n: ctypes.cast(x, ctypes.c_void_p).value or 0 for n, x in stops.items()}
        self.rig.run(addresses, Race.patience)
        if self.failure or self.waiting:
            raise DlcompError(f"cannot check the candidates: {self.failure or 'one never ran'}")

    def _stop(self, slot: Slot) -> Any:
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * slot.words)
        default = signature(self.rig.defaults[slot.kernel].address)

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

        def seconds(kernel: Any, patience: float) -> float:
            for buffer, start in zip(buffers, starts):
                buffer[...] = start
            with _dying_after(patience):
                began = time.perf_counter()
                kernel(*words)
                return time.perf_counter() - began

        usual = seconds(default, Race.patience)
        expected, patience = [x.copy() for x in buffers], self.trials.patience + _SLOWEST * usual
        limit = HOPELESS * usual + _CLOCK_NOISE
        for number, kernel in kernels.items():
            self.announce(number)
            took = seconds(kernel, patience)
            error = max(map(_error, buffers, expected), default=0.0)
            if error > TOLERANCE:
                self.outcomes[number] = Outcome(WRONG, error=error)
            elif took > limit and (took := seconds(kernel, patience)) > limit:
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
