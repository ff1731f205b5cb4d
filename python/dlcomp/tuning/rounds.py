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
from dlcomp.runtime.measuring.trials import FAILED, Candidate, Outcome, Rig, Trials
from dlcomp.support.choices import Choices, departures
from dlcomp.tuning.builder import Workshop
from dlcomp.tuning.cost_models import CostModel
from dlcomp.tuning.journal import Journal
from dlcomp.tuning.measurers import Answer, Stands
from dlcomp.tuning.tasks import Task, Tried

ROUND_SECONDS = 2.0
"""Of compiling, at least. A search learns only between rounds."""
SURE_SAMPLES = 24
"""A leader is timed again until it has so many, and twice as many in the play-off."""
_RUNS_PER_HEAT = 2 * Trials.repeats
_NEIGHBOURS = 3


@dataclass(frozen=True)
class _Entrant:
    task: Task
    tried: Tried
    library: bytes


class Rounds:
    def __init__(
        self,
        tasks: Sequence[Task],
        rig: Rig,
        run_seconds: float,
        model: CostModel,
        workshop: Workshop,
        stands: Stands,
        journal: Journal,
    ) -> None:
        self.tasks, self._rig, self._run_seconds, self._model = tasks, rig, run_seconds, model
        self._workshop, self._stands, self._journal = workshop, stands, journal
        self._pending: deque[tuple[list[_Entrant], Answer]] = deque()
        self._in_flight: dict[str, set[str]] = defaultdict(set)
        self._build_seconds = 0.25 / default_threads()
        self.count = 0
        """Of the schedules that were new."""
        self.curve: list[tuple[int, float]] = []
        """After each round: that count, and the seconds that the leaders would save in a run."""

    def explore(self, seconds_left: float, most: int) -> bool:
        """One round. False if there is nothing left to try."""
        seconds = min(max(ROUND_SECONDS, 2 * _RUNS_PER_HEAT * self._run_seconds), seconds_left / 3)
        heats = max(2, int(seconds / (_RUNS_PER_HEAT * self._run_seconds)))
        wanted = max(default_threads(), int(seconds / self._build_seconds))
        known = (x for own in self._journal.subjects.values() for x in own.values())
        self._model.learn([x.example() for x in known if x.steps])
        again = {x.key: self._unsure(x, 1, SURE_SAMPLES) for x in self.tasks}
        room = {x.key: heats * x.slots - len(again[x.key]) for x in self.tasks}
        orders = []
        for task, count in self._share_out(min(wanted, most), room):
            proposals = [seed] if (seed := self._seed(task)) else []
            proposals += task.explorer.next(count - len(proposals))
            task.is_exhausted = not proposals
            orders += [(task, choices) for choices in proposals]
        if not orders:
            return any(not x.is_exhausted for x in self.tasks)
        start = time.monotonic()
        entrants = self._build(orders)
        self._build_seconds += ((time.monotonic() - start) / len(orders) - self._build_seconds) / 2
        self._enter(entrants + self._entrants([(x, y) for x in self.tasks for y in again[x.key]]))
        return True

    def play_off(self) -> bool:
        """Times the leaders again. False if there is no doubt left about them."""
        self.drain()
        heats = max(2, int(ROUND_SECONDS / (_RUNS_PER_HEAT * self._run_seconds)))
        unsure = [
            (x, self._unsure(x, min(4, heats * x.slots), 2 * SURE_SAMPLES)) for x in self.tasks
        ]
        self._enter(entrants := self._entrants([(x, y) for x, own in unsure for y in own]))
        self.drain()
        return bool(entrants)

    def drain(self, until: int = 0) -> None:
        while len(self._pending) > until:
            entrants, answer = self._pending.popleft()
            self._record([(x.task, x.tried, y) for x, y in zip(entrants, answer(), strict=True)])
            for entrant in entrants:
                identity = identity_of(entrant.tried.steps)
                self._in_flight[entrant.task.key].discard(identity)
                tried = entrant.task.tried[identity]
                tried.library = entrant.library if tried.cost < 0 else None
            leaders = ((x, x.leaders(1)[:1]) for x in self.tasks)
            saved = sum(x.seconds * -math.expm1(y.cost) for x, own in leaders for y in own)
            self.curve.append((self.count, saved))

    def libraries(self, winners: Mapping[str, Tried]) -> dict[str, bytes]:
        """By kernel. One from an earlier run is compiled again."""
        pairs = [(x, winners[x.key]) for x in self.tasks if x.key in winners]
        return {x.task.kernel.name: x.library for x in self._entrants(pairs)}

    def _share_out(self, total: int, room: Mapping[str, int]) -> list[tuple[Task, int]]:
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
        for (key, traits), tried in self._journal.subjects.items():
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

    def _build(self, proposals: list[tuple[Task, Choices]]) -> list[_Entrant]:
        orders = [(x, order) for x, choices in proposals if (order := x.order(choices))]
        results = self._workshop.build([replace(y, known=x.known) for x, y in orders])
        entrants, failures = [], []
        for (task, order), built in zip(orders, results):
            if isinstance(built, DlcompError):
                failures.append((task, Tried(order.choices or {}, []), Outcome(FAILED)))
                continue
            task.widen(built.decisions)
            identity, in_flight = identity_of(built.steps), self._in_flight[task.key]
            if built.library and identity not in in_flight:
                in_flight.add(identity)
                choices = order.choices if order.steps else departures(built.decisions)
                entrants.append(_Entrant(task, Tried(choices or {}, built.steps), built.library))
        self.count += len(entrants) + len(failures)
        self._record(failures)
        return entrants

    def _entrants(self, known: list[tuple[Task, Tried]]) -> list[_Entrant]:
        lost = [(task, tried) for task, tried in known if not tried.library]
        results = self._workshop.build([task.order_again(tried) for task, tried in lost])
        entrants = [_Entrant(task, tried, tried.library) for task, tried in known if tried.library]
        for (task, tried), built in zip(lost, results):
            if isinstance(built, DlcompError) or not built.library:
                self._record([(task, tried, Outcome(FAILED))])
            else:
                entrants.append(_Entrant(task, tried, built.library))
        return entrants

    def _enter(self, entrants: list[_Entrant]) -> None:
        if not entrants:
            return
        for entrant in entrants:
            self._in_flight[entrant.task.key].add(identity_of(entrant.tried.steps))
        candidates = [
            Candidate(x.task.kernel.name, x.library, is_checked=x.tried.library is not None)
            for x in entrants
        ]
        self._pending.append((entrants, self._stands.submit(Trials(candidates), self._rig)))
        self.drain(until=self._stands.capacity - 1)

    def _record(self, results: list[tuple[Task, Tried, Outcome]]) -> None:
        trials = [
            self._journal.trial(
                x.key, x.traits, y.choices, outcome, y.steps, x.explorer.features(y.choices)
            )
            for x, y, outcome in results
        ]
        if trials:
            self._journal.add(trials)
        for (task, *_), trial in zip(results, trials):
            task.hear(trial)
