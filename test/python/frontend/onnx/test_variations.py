"""A sample of `python -m variations`."""

import pytest

from variations.draw import RECIPES
from variations.judge import Variation, compiled_objections, interpreted_objections

OPERATORS = sorted(RECIPES)


@pytest.mark.parametrize("operator", OPERATORS)
def test_importers(operator):
    variations, judged = [], 0
    for seed in range(10):  # Nothing objects to a node that neither oracle can run.
        variations.append(Variation.draw(operator, seed))
        judged += any(variations[-1].opinions())
        if judged == 2:
            break
    assert (judged, interpreted_objections(variations)) == (2, [])


def test_compiled():
    assert compiled_objections([Variation.draw(name, 0) for name in OPERATORS[::12]]) == []


def test_a_wrong_result_is_noticed():
    variation = Variation.draw("Size", 0)
    (_, [size]), *_ = variation.opinions()
    assert variation.objection([size]) is None
    assert "output 0 has" in variation.objection([size + 1])
