"""Ways to search a space of choices, given the costs of those that were tried."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from random import Random

from dlcomp.support.choices import Choices, Decision

Space = Mapping[str, Decision]
"""It grows as trials lead the heuristics to decisions that the default did not meet."""


class Search(ABC):
    """Costs are logarithms of times. A proposal need not be new, and need not be tried."""

    def __init__(self, space: Space, random: Random) -> None:
        self.space, self.random = space, random

    @abstractmethod
    def propose(self) -> Choices: ...

    @abstractmethod
    def tell(self, choices: Choices, cost: float) -> None:
        """Again, if they have been timed again."""

    def anywhere(self) -> Choices:
        return {name: self.random.choice(x.options) for name, x in self.space.items()}

    def near(self, choices: Choices) -> Choices:
        """With one answer changed, or a few. A number most often moves to the next."""
        changed = dict(choices)
        while True:
            decision = self.space[self.random.choice([*self.space])]
            now, options = changed.get(decision.name, decision.default), decision.options
            at = min(range(len(options)), key=lambda n: abs(options[n] - now))
            closeness = [0 if n == at else 1 / abs(n - at) for n in range(len(options))]
            (changed[decision.name],) = self.random.choices(options, closeness)
            if self.random.random() < 0.55:
                return changed


class RandomSearch(Search):
    def propose(self) -> Choices:
        return self.anywhere()

    def tell(self, choices: Choices, cost: float) -> None:
        pass


class Genetic(Search):
    """Crosses and mutates the best so far."""

    POPULATION = 8
    NEWCOMERS = 0.1

    def __init__(self, space: Space, random: Random) -> None:
        super().__init__(space, random)
        self._costs: dict[tuple[tuple[str, int], ...], float] = {}
        self._fittest: list[Choices] = []

    def propose(self) -> Choices:
        if not self._fittest or self.random.random() < self.NEWCOMERS:
            return self.anywhere()
        parents = self._parent(), self._parent()
        if self.random.random() < 0.5:
            return self.near(parents[0])
        genes = ((name, self.random.choice(parents)) for name in self.space)
        child = {name: parent[name] for name, parent in genes if name in parent}
        return self.near(child) if child in parents else child

    def tell(self, choices: Choices, cost: float) -> None:
        self._costs[tuple(sorted(choices.items()))] = cost
        best = sorted(self._costs, key=self._costs.__getitem__)[: self.POPULATION]
        self._fittest = [dict(x) for x in best]

    def _parent(self) -> Choices:
        return self._fittest[min(self.random.choices(range(len(self._fittest)), k=3))]


class Annealing(Search):
    """Walks from neighbour to neighbour, and uphill less and less often."""

    FIRST_TEMPERATURE, LAST_TEMPERATURE, COOLING = 0.1, 0.005, 0.95

    def __init__(self, space: Space, random: Random) -> None:
        super().__init__(space, random)
        self._here: Choices | None = None
        self._cost, self._temperature = math.inf, self.FIRST_TEMPERATURE

    def propose(self) -> Choices:
        return self.anywhere() if self._here is None else self.near(self._here)

    def tell(self, choices: Choices, cost: float) -> None:
        allowed = -self._temperature * math.log(1 - self.random.random())
        if choices == self._here or cost < self._cost + allowed:
            self._here, self._cost = choices, cost
        self._temperature = max(self.LAST_TEMPERATURE, self._temperature * self.COOLING)


class Reinforcement(Search):
    """Learns a policy for each decision by its gradient (REINFORCE), with ranks as rewards."""

    RATE, REMEMBERED, CURIOSITY = 1.0, 24, 0.08

    def __init__(self, space: Space, random: Random) -> None:
        super().__init__(space, random)
        self._logits: dict[tuple[str, int], float] = defaultdict(float)
        self._costs: list[float] = []

    def propose(self) -> Choices:
        return {name: self._act(x) for name, x in self.space.items()}

    def tell(self, choices: Choices, cost: float) -> None:
        recent = self._costs[-self.REMEMBERED :]
        advantage = sum((x > cost) - (x < cost) for x in recent) / (len(recent) + 1)
        self._costs.append(cost)
        for name, decision in self.space.items():
            taken = choices.get(name, decision.default)
            for option, chance in zip(decision.options, self._policy(decision)):
                self._logits[name, option] += self.RATE * advantage * ((option == taken) - chance)

    def _act(self, decision: Decision) -> int:
        is_curious = self.random.random() < self.CURIOSITY
        chances = None if is_curious else self._policy(decision)
        return self.random.choices(decision.options, chances)[0]

    def _policy(self, decision: Decision) -> list[float]:
        logits = [self._logits[decision.name, x] for x in decision.options]
        weights = [math.exp(x - max(logits)) for x in logits]
        return [x / sum(weights) for x in weights]


SEARCHES: dict[str, type[Search]] = {
    "genetic": Genetic,
    "annealing": Annealing,
    "reinforcement": Reinforcement,
    "random": RandomSearch,
}
