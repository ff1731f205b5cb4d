"""Tunes the schedules of a model's kernels, in rounds of compiling some and then timing them."""

import heapq
import math
import time
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dlcomp.compiler.tuning_log import identity_of
from dlcomp.errors import DlcompError
from dlcomp.runtime.arguments import default_threads
from dlcomp.runtime.measuring.trials import FAILED, Candidate, Harness, Outcome, Trials
from dlcomp.support.choices import Choices, departures
from dlcomp.tuning.builder import Builder
from dlcomp.tuning.cost_models import CostModel
from dlcomp.tuning.database import Database
from dlcomp.tuning.measurers import Answer, AnyMeasurer
from dlcomp.tuning.tasks import Task, Tried

ROUND_SECONDS = 2.0
"""Of compiling, at least. A search learns only between rounds."""
SURE_SAMPLES = 24
"""A leader is timed again until it has so many, and twice as many at the end."""
_RUNS_PER_BATCH = 2 * Trials.repeats
_NEIGHBOURS = 3


@dataclass(frozen=True)
class _Compiled:
    task: Task
    tried: Tried
    library: bytes


class Rounds:
    def __init__(
        self,
        tasks: Sequence[Task],
        harness: Harness,
        run_seconds: float,
        model: CostModel,
        builder: Builder,
        measurer: AnyMeasurer,
        database: Database,
    ) -> None:
        self.tasks, self._model = tasks, model
        self._harness, self._run_seconds = harness, run_seconds
        self._builder, self._measurer, self._database = builder, measurer, database
        self._pending: deque[tuple[list[_Compiled], Answer]] = deque()
        self._in_flight: dict[str, set[str]] = defaultdict(set)
        self._build_seconds = 0.25 / default_threads()
        self.count = 0
        """Of the schedules that were new."""
        self.curve: list[tuple[int, float]] = []
        """After each round: that count, and the seconds that the leaders would save in a run."""

    def explore(self, seconds_left: float, most: int) -> bool:
        """One round. False if there is nothing left to try."""
        seconds = min(max(ROUND_SECONDS, 2 * _RUNS_PER_BATCH * self._run_seconds), seconds_left / 3)
        batches = max(2, int(seconds / (_RUNS_PER_BATCH * self._run_seconds)))
        wanted = max(default_threads(), int(seconds / self._build_seconds))
        known = (x for own in self._database.subjects.values() for x in own.values())
        self._model.learn([x.example() for x in known if x.steps])
        again = {x.key: self._unsure(x, 1, SURE_SAMPLES) for x in self.tasks}
        room = {x.key: batches * x.slots - len(again[x.key]) for x in self.tasks}
        requests = []
        for task, count in self._allocate(min(wanted, most), room):
            proposals = [seed] if (seed := self._seed(task)) else []
            proposals += task.explorer.next(count - len(proposals))
            task.is_exhausted = not proposals
            requests += [(task, choices) for choices in proposals]
        if not requests:
            return any(not x.is_exhausted for x in self.tasks)
        start = time.monotonic()
        candidates = self._build(requests)
        each = (time.monotonic() - start) / len(requests)
        self._build_seconds += (each - self._build_seconds) / 2
        self._submit(candidates + self._rebuilt([(x, y) for x in self.tasks for y in again[x.key]]))
        return True

    def remeasure(self) -> bool:
        """Times the leaders again. False if there is no doubt left about them."""
        self.drain()
        batches = max(2, int(ROUND_SECONDS / (_RUNS_PER_BATCH * self._run_seconds)))
        unsure = [
            (x, self._unsure(x, min(4, batches * x.slots), 2 * SURE_SAMPLES)) for x in self.tasks
        ]
        self._submit(candidates := self._rebuilt([(x, y) for x, own in unsure for y in own]))
        self.drain()
        return bool(candidates)

    def drain(self, until: int = 0) -> None:
        while len(self._pending) > until:
            candidates, answer = self._pending.popleft()
            self._record([(x.task, x.tried, y) for x, y in zip(candidates, answer(), strict=True)])
            for candidate in candidates:
                identity = identity_of(candidate.tried.steps)
                self._in_flight[candidate.task.key].discard(identity)
                tried = candidate.task.tried[identity]
                tried.library = candidate.library if tried.cost < 0 else None
            leaders = ((x, x.leaders(1)[:1]) for x in self.tasks)
            saved = sum(x.seconds * -math.expm1(y.cost) for x, own in leaders for y in own)
            self.curve.append((self.count, saved))

    def libraries(self, winners: Mapping[str, Tried]) -> dict[str, bytes]:
        """By kernel. One from an earlier run is compiled again."""
        pairs = [(x, winners[x.key]) for x in self.tasks if x.key in winners]
        return {x.task.kernel.name: x.library for x in self._rebuilt(pairs)}

    def _allocate(self, total: int, room: Mapping[str, int]) -> list[tuple[Task, int]]:
        """In proportion to the kernels' time, but first to those that have had no trial."""

        def rank(number: int, count: int) -> tuple[bool, float, int]:
            task = self.tasks[number]
            had = len(task.tried) + len(self._in_flight[task.key]) + count
            return had > 0, (had + 1) / task.seconds, number

        counts: dict[int, int] = defaultdict(int)
        waiting = sorted(rank(n, 0) for n, x in enumerate(self.tasks) if not x.is_exhausted)
        while waiting and sum(counts.values()) < total:
            *_, number = heapq.heappop(waiting)
            counts[number] += 1
            if counts[number] < room[self.tasks[number].key]:
                heapq.heappush(waiting, rank(number, counts[number]))
        return [(self.tasks[number], count) for number, count in counts.items()]

    def _seed(self, task: Task) -> Choices | None:
        """What has won for the nearest kernels, in this model or any other in the log."""
        found = []
        for (key, traits), tried in self._database.subjects.items():
            sure = (x for x in tried.values() if x.steps and len(x.trials) > 1)
            if (best := min(sure, key=lambda x: x.cost, default=None)) and best.cost < -0.02:
                found.append((task.distance(key, dict(traits)), best.choices))
        nearest = heapq.nsmallest(_NEIGHBOURS, found, key=lambda pair: pair[0])
        fitted = ({x: y for x, y in own.items() if x in task.explorer.space} for _, own in nearest)
        return next(filter(task.explorer.claim, fitted), None)

    def _unsure(self, task: Task, count: int, samples: int) -> list[Tried]:
        """An earlier run's leaders are checked once more, as this one compiles them anew."""
        leaders = task.leaders(0)[:count]
        waiting = (x for x in leaders if identity_of(x.steps) not in self._in_flight[task.key])
        return [x for x in waiting if x.samples < samples or len(x.trials) < 2 or not x.library]

    def _build(self, proposals: list[tuple[Task, Choices]]) -> list[_Compiled]:
        requests = [(x, request) for x, choices in proposals if (request := x.build_input(choices))]
        results = self._builder.build([replace(y, known=x.known) for x, y in requests])
        candidates, failures = [], []
        for (task, request), built in zip(requests, results):
            if isinstance(built, DlcompError):
                failures.append((task, Tried(request.choices or {}, []), Outcome(FAILED)))
                continue
            task.widen(built.decisions)
            identity, in_flight = identity_of(built.steps), self._in_flight[task.key]
            if built.library and identity not in in_flight:
                in_flight.add(identity)
                choices = request.choices if request.steps else departures(built.decisions)
                candidates.append(_Compiled(task, Tried(choices or {}, built.steps), built.library))
        self.count += len(candidates) + len(failures)
        self._record(failures)
        return candidates

    def _rebuilt(self, known: list[tuple[Task, Tried]]) -> list[_Compiled]:
        lost = [(task, tried) for task, tried in known if not tried.library]
        results = self._builder.build([task.rebuild_input(tried) for task, tried in lost])
        candidates = [
            _Compiled(task, tried, tried.library) for task, tried in known if tried.library
        ]
        for (task, tried), built in zip(lost, results):
            if isinstance(built, DlcompError) or not built.library:
                self._record([(task, tried, Outcome(FAILED))])
            else:
                candidates.append(_Compiled(task, tried, built.library))
        return candidates

    def _submit(self, candidates: list[_Compiled]) -> None:
        if not candidates:
            return
        for candidate in candidates:
            self._in_flight[candidate.task.key].add(identity_of(candidate.tried.steps))
        libraries = [
            Candidate(x.task.kernel.name, x.library, is_checked=x.tried.library is not None)
            for x in candidates
        ]
        self._pending.append((candidates, self._measurer.submit(Trials(libraries), self._harness)))
        self.drain(until=self._measurer.capacity - 1)

    def _record(self, results: list[tuple[Task, Tried, Outcome]]) -> None:
        trials = [
            self._database.trial(
                x.key, x.traits, y.choices, outcome, y.steps, x.explorer.features(y.choices)
            )
            for x, y, outcome in results
        ]
        if trials:
            self._database.add(trials)
        for (task, *_), trial in zip(results, trials):
            task.record(trial)
