"""Cost models: they predict a schedule's time, to pick the proposals that are measured."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlcomp.support.choices import UNMODELLED, Choices
from dlcomp.support.exports import of_extra
from dlcomp.tuning.searches import Space

Features = Mapping[str, float]

_ANALYTIC = "analytic"
_TILE_SIDES = ("vectors", "rows", "stacked_rows")


def features_of(space: Space, choices: Choices) -> dict[str, float]:
    """A decision has the same name in every kernel, so what is learned of one holds for others."""
    features = {_ANALYTIC: 0.0}
    for name, decision in space.items():
        value = choices.get(name, decision.default)
        features[name] = value
        features[_ANALYTIC] += math.log(decision.estimates.get(value, UNMODELLED))
        if value != decision.default:
            features[f"{name} over default"] = round((1 + value) / (1 + decision.default), 3)
        if (side := name.rpartition(".")[2]) in _TILE_SIDES:
            tile = name.removesuffix(side) + "accumulators"
            features[tile] = features.get(tile, 1) * value
    return features | {_ANALYTIC: round(features[_ANALYTIC], 4)}


@dataclass(frozen=True)
class Example:
    features: Features
    cost: float
    weight: float = 1.0


class CostModel:
    """This one guesses nothing: every proposal is measured."""

    proposals_per_trial = 1

    def learn(self, examples: Sequence[Example]) -> None:
        """From all that are known so far, of any kernel."""

    def predict(self, candidates: Sequence[Features]) -> Sequence[float]:
        return [0.0] * len(candidates)


class Analytic(CostModel):
    """The estimates that the heuristics choose their defaults by."""

    proposals_per_trial = 4

    def predict(self, candidates: Sequence[Features]) -> Sequence[float]:
        return [x[_ANALYTIC] for x in candidates]


def _guess(features: Features) -> float:
    """The analytic estimate is trusted by half."""
    return min(features.get(_ANALYTIC, 0), 1) / 2


class Learned(Analytic):
    """Boosted trees, which correct a guess that is made from the analytic estimate."""

    PROPOSALS_PER_TRIAL = 24
    """Once it has learned. The analytic estimate's best of so many are too alike to learn from."""
    FEWEST_EXAMPLES, MOST_EXAMPLES, TREES = 4, 4000, 50
    WORST = 0.6
    """How slow a bad schedule is does not matter."""

    def __init__(self) -> None:
        otherwise = ", or choose the cost model `analytic`"
        self._xgboost = of_extra("tune", "xgboost", "the learned cost model", otherwise)
        self._columns: dict[str, int] = {}
        self._trees: Any = None

    def learn(self, examples: Sequence[Example]) -> None:
        if len(examples := examples[-self.MOST_EXAMPLES :]) < self.FEWEST_EXAMPLES:
            return
        names = dict.fromkeys(name for x in examples for name in x.features)
        self._columns = {name: number for number, name in enumerate(names)}
        data = self._xgboost.DMatrix(
            self._matrix([x.features for x in examples]),
            [min(x.cost, self.WORST) - _guess(x.features) for x in examples],
            weight=[x.weight for x in examples],
            nthread=1,  # Its threads would spin on through the next measurement.
        )
        settings = {"max_depth": 5, "eta": 0.15, "colsample_bynode": 0.6, "nthread": 1}
        self._trees = self._xgboost.train(settings, data, self.TREES)
        self.proposals_per_trial = self.PROPOSALS_PER_TRIAL

    def predict(self, candidates: Sequence[Features]) -> Sequence[float]:
        if self._trees is None:
            return super().predict(candidates)
        corrections = self._trees.inplace_predict(self._matrix(candidates))
        return [_guess(x) + y for x, y in zip(candidates, corrections)]

    def _matrix(self, rows: Sequence[Features]) -> Any:
        matrix = np.full((len(rows), len(self._columns)), np.nan, np.float32)
        for number, features in enumerate(rows):
            known = [x for x in features if x in self._columns]
            matrix[number, [self._columns[x] for x in known]] = [features[x] for x in known]
        return matrix


COST_MODELS: dict[str, type[CostModel]] = {
    "learned": Learned,
    "analytic": Analytic,
    "measured": CostModel,
}
