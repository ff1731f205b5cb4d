"""Tunes the choices that come before there are kernels: algorithms, and the packing of weights.

Each needs the model compiled anew, so one version tries an alternative at every op at once.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from dlcomp.errors import DlcompError
from dlcomp.runtime.comparison import TOLERANCE
from dlcomp.runtime.measuring.measurer import Died
from dlcomp.runtime.measuring.trials import FAILED, WRONG, Comparison, Outcome, Timings, summary
from dlcomp.support.choices import Choices, Site
from dlcomp.tuning.builder import Builder, Version
from dlcomp.tuning.database import Database
from dlcomp.tuning.measurers import AnyMeasurer
from dlcomp.tuning.tasks import Tried, add_trial

LEAST_SHARE = 0.005
"""Of the model's time, for an op to be tried."""
LEAST_GAIN = 0.02
_IMPLAUSIBLE = 2.0
"""Over the default, by the heuristic's estimate."""
_RUNS, _SECONDS = 4, 0.5


class Algorithms:
    def __init__(
        self,
        plain: Version,
        timings: Timings,
        builder: Builder,
        measurer: AnyMeasurer,
        database: Database,
        report: Callable[[str], None],
    ) -> None:
        self._plain, self._builder, self._measurer = plain, builder, measurer
        self._database, self._report = database, report
        self._sites: dict[str, list[Site]] = defaultdict(list)
        for site in plain.info.sites:
            self._sites[site.key].append(site)
        self._nodes = {key: self._neighbourhood(sites) for key, sites in self._sites.items()}
        seconds = np.median(timings.slots, axis=0)
        self.shares = {
            x: seconds[self._slots(plain, x)].sum() / (seconds.sum() or 1) for x in self._sites
        }
        self._traits = {
            key: {
                "operations": round(
                    math.log2(1 + timings.operations[self._slots(plain, key)].max(initial=0)), 1
                )
            }
            for key in self._sites
        }
        self._tried: dict[str, dict[str, Tried]] = {key: {} for key in self._sites}
        for key, tried in self._tried.items():
            for trial in database.earlier(key, self._traits[key]):
                add_trial(tried, trial)

    def best_version(self, has_time: Callable[[], bool]) -> Version:
        for choices in self._untried():
            if has_time() and (version := self._try(choices)):
                self._builder.discard(version)
        # The winners must win again side by side. Each round can only drop some.
        winners = self._winners()
        while winners:
            version = self._try(winners)
            held = {key: x for key, x in self._winners().items() if winners.get(key) == x}
            if version and held == winners:
                return version
            if version:
                self._builder.discard(version)
            winners = held
        return self._plain

    def ratio(self, version: Version) -> float:
        """Roughly its time, over that of the plain one."""
        won = ((key, x) for key, own in self._tried.items() for x in own.values())
        gains = (
            self.shares[key] * math.expm1(x.cost)
            for key, x in won
            if version.choices.get(key) == x.choices
        )
        return 1 + float(sum(gains))

    def _untried(self) -> Iterator[dict[str, Choices]]:
        """For each version, a choice for some ops. Those that cover most of the time are first."""
        versions: dict[tuple[str, int], dict[str, Choices]] = defaultdict(dict)
        for key in (x for x, share in self.shares.items() if share >= LEAST_SHARE):
            tried = [x.choices for x in self._tried[key].values()]
            for name, decision in {x.decision.name: x.decision for x in self._sites[key]}.items():
                others = (x for x in decision.options if {name: x} not in tried)
                plausible = [x for x in others if decision.estimates[x] < _IMPLAUSIBLE]
                plausible = [x for x in plausible if x != decision.default]
                for rank, value in enumerate(sorted(plausible, key=decision.estimates.__getitem__)):
                    versions[name, rank][key] = {name: value}
        yield from sorted(versions.values(), key=lambda x: -sum(self.shares[key] for key in x))

    def _winners(self) -> dict[str, Choices]:
        def at_worst(tried: Tried) -> float:
            return tried.at_worst(max(x.spread for x in tried.trials))

        best = {key: min(own.values(), key=at_worst) for key, own in self._tried.items() if own}
        return {key: x.choices for key, x in best.items() if at_worst(x) < -LEAST_GAIN}

    def _try(self, choices: Mapping[str, Choices]) -> Version | None:
        names = ", ".join(sorted({name for own in choices.values() for name in own}))
        version = None
        try:
            version = self._builder.version(choices, lambda *_: self._report(f"trying {names}"))
            request = Comparison(seconds=_SECONDS, fewest_runs=_RUNS)
            usual, timings = self._measurer.submit(request, self._plain.harness, version.harness)()
            outcomes = {key: self._outcome(key, usual, version, timings) for key in choices}
        except DlcompError as error:
            if version and not isinstance(error, Died):
                raise
            outcomes = dict.fromkeys(choices, Outcome(getattr(error, "status", FAILED)))
        trials = [
            self._database.trial(x, self._traits[x], choices[x], outcomes[x]) for x in choices
        ]
        self._database.add(trials)
        for trial in trials:
            add_trial(self._tried[trial.key], trial)
        return version

    def _outcome(self, key: str, usual: Timings, version: Version, timings: Timings) -> Outcome:
        if timings.error > TOLERANCE:
            return Outcome(WRONG, error=timings.error)
        before = usual.slots[:, self._slots(self._plain, key)].sum(axis=1)
        after = timings.slots[:, self._slots(version, key)].sum(axis=1)
        if not (before.all() and after.all()):
            return Outcome(FAILED)
        return replace(summary(np.log(after / before)), error=timings.error)

    def _neighbourhood(self, sites: list[Site]) -> frozenset[str]:
        """With the nodes that are fused into theirs, which another version may leave apart."""
        own = frozenset[str]().union(*(site.nodes for site in sites))
        return own.union(*(x.nodes for x in self._plain.harness.slots if x.nodes & own))

    def _slots(self, version: Version, key: str) -> list[int]:
        return [n for n, slot in enumerate(version.harness.slots) if slot.nodes & self._nodes[key]]
