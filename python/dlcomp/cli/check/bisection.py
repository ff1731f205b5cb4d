"""Finds the first pass after which a model gives a wrong result."""

import bisect
from dataclasses import dataclass

from dlcomp.cli.check.trial import Trial, ask
from dlcomp.compiler.debug import probe
from dlcomp.compiler.debug.probe import Stop


@dataclass(frozen=True)
class Culprit:
    stop: Stop
    problem: str


def find_culprit(trial: Trial) -> Culprit | None:
    """By halving, so a pass whose harm a later one undoes may be passed over."""
    stops = ask(trial.options, probe.list_stops, trial.options)
    problems: dict[Stop, str] = {}

    def is_wrong(stop: Stop) -> bool:
        if failure := trial.failure(stop):
            problems[stop] = failure.words
        return failure is not None

    first = bisect.bisect_left(stops, True, key=is_wrong)
    return Culprit(stops[first], problems[stops[first]]) if first < len(stops) else None
