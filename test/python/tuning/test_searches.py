"""The searches find what there is to find."""

import math
from random import Random

import numpy as np
import pytest

from dlcomp.support.choices import Decision
from dlcomp.tuning.cost_models import COST_MODELS, Example
from dlcomp.tuning.explorer import Explorer
from dlcomp.tuning.searches import SEARCHES


def trials_to_the_best(search, cost_model, seed):
    """In a bowl of 10,000 points."""
    best, model = {"a": 2, "b": 7, "c": 4, "d": 9}, COST_MODELS[cost_model]()
    explorer, examples = Explorer(SEARCHES[search], model, Random(seed), {}), []
    explorer.widen(Decision(name, 0, 0, dict.fromkeys(range(10), 1.0)) for name in best)
    while len(examples) < 600:
        model.learn(examples)
        for choices in explorer.next(8):
            cost = sum(abs(choices.get(name, 0) - value) for name, value in best.items()) / 40
            if cost == 0:
                return len(examples)
            explorer.search.tell(choices, cost)
            examples.append(Example(explorer.features(choices), cost))
    return math.inf


@pytest.mark.parametrize(
    ("search", "cost_model"),
    [*((x, "measured") for x in SEARCHES if x != "random"), ("genetic", "learned")],
)
def test_a_search_does_far_better_than_chance(search, cost_model):
    assert np.median([trials_to_the_best(search, cost_model, seed) for seed in range(3)]) < 400


def test_a_small_space_is_tried_whole_and_nothing_twice():
    explorer = Explorer(SEARCHES["annealing"], COST_MODELS["analytic"](), Random(0), {})
    explorer.widen(Decision(name, 0, 0, {0: 1.0, 1: 0.5, 2: 2.0}) for name in "ab")
    tried = [x for _ in range(12) for x in explorer.next(2)]
    assert sorted((x["a"], x["b"]) for x in tried) == [(a, b) for a in range(3) for b in range(3)]
