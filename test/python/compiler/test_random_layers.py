"""A seeded share of the random layers. `python -m random_layers` is the long run."""

import pytest

from random_layers.layers import KINDS
from random_layers.trial import Trial


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_native_code_agrees_with_the_interpreter(seed):
    Trial(seed).check()
