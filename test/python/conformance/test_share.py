"""A share of onnx's node cases, as compiled code: one for each operator."""

import pytest
from node_cases import PASSING, cases_by_operator, listed, mismatches_together

BATCHES = 8


def chosen_cases():
    """The passing case with the shortest name, which tends to be the plainest."""
    passing = set(listed(PASSING))
    candidates = (sorted(passing.intersection(names)) for names in cases_by_operator().values())
    return [min(names, key=len) for names in candidates if names]


@pytest.mark.parametrize("batch", range(BATCHES))
def test_static_sizes(batch):
    assert mismatches_together(chosen_cases()[batch::BATCHES], "static") == {}


def test_dynamic_sizes():
    assert mismatches_together(chosen_cases()[:: 2 * BATCHES], "dynamic") == {}
