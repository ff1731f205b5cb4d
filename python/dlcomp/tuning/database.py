"""The tuning database: the log's trials, indexed by kernel, with those that this run adds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from dlcomp.compiler import tuning_log
from dlcomp.compiler.tuning_log import Steps, Trial, Verdict
from dlcomp.runtime.measuring.trials import Outcome
from dlcomp.support.choices import Choices
from dlcomp.tuning.tasks import Tried, add_trial

Subject = tuple[str, tuple[tuple[str, float], ...]]
"""A key and traits. A kernel with dynamic sizes is another subject at each size."""


class Database:
    def __init__(self, path: Path, target: str, cpu: str, threads: int) -> None:
        self.path, self.threads = path, threads
        self._setting: dict[str, Any] = {"target": target, "cpu": cpu, "threads": threads}
        self.added: list[Trial] = []
        self._own: dict[Subject, list[Trial]] = defaultdict(list)
        self.subjects: dict[Subject, dict[str, Tried]] = defaultdict(dict)
        """Of any CPU or count of threads: good enough to learn from, and to start from."""
        for record in tuning_log.read(path) if path.exists() else ():
            if isinstance(record, Trial) and record.target == target:
                self._index(record)
        tuning_log.append(path, [])  # Better to hear now that it cannot be written.

    def earlier(self, key: str, traits: Mapping[str, float]) -> list[Trial]:
        return list(self._own[key, tuple(sorted(traits.items()))])

    def trial(
        self,
        key: str,
        traits: Mapping[str, float],
        choices: Choices,
        outcome: Outcome,
        steps: Steps | None = None,
        features: Mapping[str, float] | None = None,
    ) -> Trial:
        figures = asdict(replace(outcome, error=min(outcome.error, 1e30)))  # JSON has no infinity.
        return Trial(
            key=key,
            traits=dict(traits),
            choices=dict(choices),
            steps=steps or [],
            features=dict(features or {}),
            **figures,
            **self._setting,
        )

    def add(self, trials: Sequence[Trial]) -> None:
        tuning_log.append(self.path, trials)
        self.added += trials
        for trial in trials:
            self._index(trial)

    def conclude(self, winners: dict[str, dict[str, Any]], speedup: float) -> None:
        tuning_log.append(self.path, [Verdict(winners=winners, speedup=speedup, **self._setting)])

    def _index(self, trial: Trial) -> None:
        subject = trial.key, tuple(sorted(trial.traits.items()))
        add_trial(self.subjects[subject], trial)
        if all(getattr(trial, name) == value for name, value in self._setting.items()):
            self._own[subject].append(trial)
