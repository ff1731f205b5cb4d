"""Puts a search and a cost model together: one proposes, and the other picks what to try."""

from collections.abc import Iterable, Mapping
from random import Random

from dlcomp.support.choices import Choices, Decision
from dlcomp.tuning.cost_models import CostModel, features_of
from dlcomp.tuning.searches import Search

UNGUIDED = 0.15
"""The share of trials that the cost model has no say in, so that it can learn of its errors."""
_TRIES = 30
"""For a new proposal, before the search is taken to be stuck."""


class Explorer:
    def __init__(
        self, search: type[Search], model: CostModel, random: Random, traits: Mapping[str, float]
    ) -> None:
        self.space: dict[str, Decision] = {}
        self.search, self._model = search(self.space, random), model
        self._random, self._traits = random, traits
        self._asked: set[frozenset[tuple[str, int]]] = set()

    def widen(self, decisions: Iterable[Decision]) -> None:
        for decision in decisions:
            self.space.setdefault(decision.name, decision)

    def features(self, choices: Choices) -> dict[str, float]:
        return features_of(self.space, choices) | dict(self._traits)

    def claim(self, choices: Choices) -> bool:
        """Whether they are new. They will not be proposed from now on."""
        is_new = self._identity(choices) not in self._asked
        self._asked.add(self._identity(choices))
        return is_new

    def next(self, count: int) -> list[Choices]:
        """Fewer if the space has run out."""
        fresh: dict[frozenset[tuple[str, int]], Choices] = {}
        failures = 0
        while self.space and len(fresh) < count * self._model.proposals_per_trial:
            choices = self.search.propose() if failures < _TRIES else self.search.anywhere()
            if (identity := self._identity(choices)) not in self._asked and identity not in fresh:
                fresh[identity], failures = choices, 0
            elif (failures := failures + 1) > 2 * _TRIES:
                break
        if not (proposals := list(fresh.values())):
            return []
        costs = self._model.predict([self.features(x) for x in proposals])
        ranked = [proposals[n] for n in sorted(range(len(costs)), key=costs.__getitem__)]
        picked: list[Choices] = []
        while ranked and len(picked) < count:
            is_unguided = len(proposals) > count and self._random.random() < UNGUIDED
            picked.append(ranked.pop(self._random.randrange(len(ranked)) if is_unguided else 0))
        return [x for x in picked if self.claim(x)]

    def _identity(self, choices: Choices) -> frozenset[tuple[str, int]]:
        known = ((name, value) for name, value in choices.items() if name in self.space)
        return frozenset((name, x) for name, x in known if x != self.space[name].default)
