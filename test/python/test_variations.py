"""A sample of `python -m variations`."""

import pytest

from variations.draw import RECIPES
from variations.judge import Variation, compiled_objections, interpreted_objections

OPERATORS = sorted(RECIPES)


@pytest.mark.parametrize("operator", OPERATORS)
def test_importers(operator):
    assert interpreted_objections([Variation.draw(operator, seed) for seed in range(2)]) == []


def test_compiled():
    assert compiled_objections([Variation.draw(name, 0) for name in OPERATORS[::12]]) == []


def test_a_wrong_result_is_noticed():
    variation = Variation.draw("Size", 0)
    (_, [size]), *_ = variation.opinions()
    assert variation.objection([size]) is None
    assert "output 0 has" in variation.objection([size + 1])
