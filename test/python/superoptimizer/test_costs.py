"""The cycles that the search goes by."""

import pytest

from dlcomp.dialects.core.context import Context
from dlcomp.superoptimizer.costs import latencies
from dlcomp.superoptimizer.mcmc.programs import Opcode


@pytest.mark.parametrize("target", ["x86-64-v3", "x86-64-v4"])
def test_a_count_of_bits_takes_the_three_cycles_that_intel_gives(target):
    count = Opcode("ctpop", 32)
    with Context():
        assert latencies([count], (), target) == {count: 3}
