"""One run of the tuner: a profile, algorithms, schedules, and a verdict on the whole model."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np

from dlcomp.compiler.options import Progress
from dlcomp.errors import DlcompError
from dlcomp.runtime.comparison import TOLERANCE
from dlcomp.runtime.measuring.trials import Comparison, Timings, standard_error, summary
from dlcomp.tuning.algorithms import Algorithms
from dlcomp.tuning.builder import Builder, Version
from dlcomp.tuning.cost_models import CostModel
from dlcomp.tuning.database import Database
from dlcomp.tuning.explorer import Explorer
from dlcomp.tuning.jobs import BuildInput, Kernel
from dlcomp.tuning.measurers import AnyMeasurer
from dlcomp.tuning.results import KernelResult, TuningResult
from dlcomp.tuning.rounds import Rounds
from dlcomp.tuning.searches import Search
from dlcomp.tuning.tasks import Recipe, Task, Tried

ALGORITHMS_END, EXPLORING_ENDS, REMEASURING_ENDS = 0.2, 0.84, 0.94
"""As shares of the time."""
LEAST_SHARE = 0.001
"""Of the model's time, for a kernel to be tuned."""
_LARGEST_ROUND = 256
_FIRST_TRIES = 5
"""At a round in which some proposal is legal and new."""
_VERDICT_RUNS = 9
_SURE = 1.5
"""In standard errors."""
_NEAREST_EXTENTS = 4


@dataclass(frozen=True)
class Strategy:
    seconds: float
    trials: int | None
    search: type[Search]
    model: CostModel
    seed: int


@dataclass(frozen=True)
class ScriptSubject:
    """The script that is the whole model."""

    key: str
    recipe: Recipe | None


@dataclass
class Session:
    strategy: Strategy
    builder: Builder
    measurer: AnyMeasurer
    database: Database
    progress: Progress
    script: ScriptSubject | None = None

    def run(self) -> TuningResult:
        self._start, shared = time.monotonic(), (self.builder, self.measurer, self.database)
        plain = self.builder.version({}, lambda *_: self._report("compiling"))
        usual = self._profile(plain)
        # If the model draws random numbers, versions cannot be compared.
        is_repeatable = usual.error <= TOLERANCE
        algorithms = Algorithms(plain, usual, *shared, self._report)
        version = algorithms.best_version(lambda: is_repeatable and self._has_time(ALGORITHMS_END))
        timings = usual if version is plain else self._profile(version)
        seconds = float(np.median(timings.wholes))
        rounds = Rounds(
            self._tasks(version, timings), version.harness, seconds, self.strategy.model, *shared
        )
        self._tune_schedules(rounds, seconds)

        self._report("timing the whole model")
        winners = {x.key: winner for x in rounds.tasks if (winner := x.winner())}
        verdict = self._compare(plain, version, rounds.libraries(winners), usual)
        if is_repeatable and verdict.error > TOLERANCE:  # The model magnifies the order of a sum.
            winners = {x: y for x, y in winners.items() if not any(z.error for z in y.trials)}
            verdict = self._compare(plain, version, rounds.libraries(winners), usual)
        is_right = verdict.error <= TOLERANCE or not is_repeatable
        is_confirmed = is_right and verdict.is_faster
        if not is_confirmed:
            version, winners = plain, {}
        if is_confirmed or not is_right or verdict.is_slower or self.script:
            self._conclude(version, rounds.tasks, winners, verdict.speedup if is_confirmed else 1.0)

        before, start = verdict.default_seconds, verdict.default_seconds * algorithms.ratio(version)
        return TuningResult(
            self.database.path,
            before,
            before / verdict.speedup if is_confirmed else before,
            len({(x.key, repr(x.choices)) for x in self.database.added}),
            [_kernel_result(x, winners.get(x.key), seconds) for x in rounds.tasks],
            {key: dict(choices) for key, choices in version.choices.items()},
            [(0, before), *((n, start * (1 - saved / seconds)) for n, saved in rounds.curve)],
        )

    def _has_time(self, end: float) -> bool:
        return self._left(end) > 0 and self.strategy.trials != 0

    def _left(self, end: float) -> float:
        return self._start + end * self.strategy.seconds - time.monotonic()

    def _report(self, doing: str) -> None:
        self.progress(doing, min(1.0, 1 - self._left(1) / max(self.strategy.seconds, 1e-9)))

    def _profile(self, version: Version) -> Timings:
        self._report("profiling")
        timings: Timings = self.measurer.submit(Comparison(seconds=0.2), version.harness)()[0]
        return timings

    def _tasks(self, version: Version, timings: Timings) -> list[Task]:
        seconds, slots = np.median(timings.slots, axis=0), defaultdict(list)
        for number in np.flatnonzero(seconds).tolist():
            slots[version.harness.slots[number].kernel].append(number)
        tasks = []
        for kernel in version.info.kernels:
            own = slots[kernel.name]
            is_wanted = kernel.is_script == bool(self.script)
            if own and is_wanted and seconds[own].sum() >= LEAST_SHARE * seconds.sum():
                traits = _traits(kernel, timings.operations[own[0]], timings.bytes[own[0]])
                tasks.append(self._task(kernel, float(seconds[own].sum()), len(own), traits))
        return sorted(
            (x for x in tasks if x.explorer.space or self.script), key=lambda x: -x.seconds
        )

    def _task(self, kernel: Kernel, seconds: float, slots: int, traits: dict[str, float]) -> Task:
        strategy, default = self.strategy, self.builder.defaults[kernel.name]
        key, recipe = (self.script.key, self.script.recipe) if self.script else (kernel.name, None)
        if recipe and (declared := recipe({})):
            default = replace(default, steps=declared.steps, decisions=declared.decisions)
        elif self.script:
            (built,) = self.builder.build([BuildInput(kernel, {})], timeout=None)
            if isinstance(built, DlcompError):
                raise built
            default = built
        earlier = self.database.earlier(key, traits)
        random = Random(f"{strategy.seed} {key} {len(earlier)}")
        explorer = Explorer(strategy.search, strategy.model, random, traits)
        threads = self.database.threads
        task = Task(key, kernel, default, seconds, slots, traits, explorer, threads, recipe)
        for trial in earlier:
            task.record(trial)
        return task

    def _tune_schedules(self, rounds: Rounds, seconds: float) -> None:
        """However short the time, there is one round, and its leaders are timed again."""
        limit = math.inf if self.strategy.trials is None else self.strategy.trials
        owed = _FIRST_TRIES * (self.strategy.seconds > 0)
        while rounds.count < limit and (owed > 0 or self._has_time(EXPLORING_ENDS)):
            saved = rounds.curve[-1][1] / seconds if rounds.curve else 0
            self._report(f"{rounds.count} schedules tried, about {saved:.1%} saved")
            most = int(min(limit - rounds.count, _LARGEST_ROUND))
            if not rounds.explore(self._left(EXPLORING_ENDS), most):
                break
            owed = 0 if rounds.count else owed - 1
        self._report("timing the leaders again")
        while rounds.remeasure() and self._left(REMEASURING_ENDS) > 0:
            pass

    def _compare(
        self, plain: Version, version: Version, libraries: Mapping[str, bytes], usual: Timings
    ) -> "_Verdict":
        if version is plain and not libraries:
            return _Verdict(float(np.median(usual.wholes)), 0.0, 0.0, 0.0)
        seconds = min(self._left(1), (1 - REMEASURING_ENDS) * self.strategy.seconds)
        comparison = Comparison([{}, libraries], seconds, _VERDICT_RUNS)
        before, after = self.measurer.submit(comparison, plain.harness, version.harness)()
        ratios = summary(np.log(after.wholes / before.wholes))
        doubt = standard_error(ratios.spread, ratios.samples)
        cost = math.log(ratios.ratio or 1)
        return _Verdict(float(np.median(before.wholes)), cost, doubt, after.error)

    def _conclude(
        self, version: Version, tasks: Sequence[Task], winners: Mapping[str, Tried], speedup: float
    ) -> None:
        """Keys without a winner are named too, since that takes back an earlier one."""
        keys = [*(x.key for x in version.info.sites), *(x.key for x in tasks)]
        entries: dict[str, dict[str, Any]] = {key: {} for key in keys}
        entries |= {key: {"choices": choices} for key, choices in version.choices.items()}
        for task in tasks:
            # A script that is compiled without a log has no schedule at all.
            fallback = Tried({}, task.default.steps) if self.script else None
            if winner := winners.get(task.key, fallback):
                entries[task.key] = {"choices": winner.choices, "steps": winner.steps}
                if intrinsics := task.rebuild_input(winner).intrinsics:
                    entries[task.key]["intrinsics"] = intrinsics
        self.database.conclude(entries, speedup)


@dataclass(frozen=True)
class _Verdict:
    default_seconds: float
    cost: float
    doubt: float
    """The standard error of the cost."""
    error: float

    @property
    def speedup(self) -> float:
        return math.exp(-self.cost)

    @property
    def is_faster(self) -> bool:
        return self.cost + _SURE * self.doubt < 0

    @property
    def is_slower(self) -> bool:
        return self.cost - _SURE * self.doubt > 0


def _traits(kernel: Kernel, operations: float, size: float) -> dict[str, float]:
    """As logarithms. The extents are numbered from the sum outward."""
    extents = {f"extent {n}": x for n, x in enumerate(kernel.extents[::-1][:_NEAREST_EXTENTS])}
    figures = {"operations": operations, "bytes": size, "intensity": operations / (1 + size)}
    return {name: round(math.log2(1 + x), 2) for name, x in (figures | extents).items()}


def _kernel_result(task: Task, winner: Tried | None, seconds: float) -> KernelResult:
    speedup, choices = (math.exp(-winner.cost), dict(winner.choices)) if winner else (1.0, {})
    return KernelResult(task.key, task.seconds / seconds, len(task.tried), speedup, choices)
