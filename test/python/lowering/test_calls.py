"""Calls of a compiled model: from several threads, after a failure, and with a timeout."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dlcomp
from networks import endless
from onnx_text import parse, with_initializers

TABLE = np.random.default_rng(0).integers(-4, 5, (50, 64)).astype(np.float32)


@pytest.fixture(scope="module")
def lookup():
    """Has a check, a workspace and a parallel kernel, and gives a bare input as an output too."""
    model = parse("""(int64[n] ids, float[64, 64] w) => (y, w) {
        [embed] rows = Gather(table, ids)
        twice = Add(w, w)
        y = MatMul(rows, twice) }""")
    return dlcomp.compile(with_initializers(model, table=TABLE), threads=2)


def test_several_threads_call_one_model_at_once(lookup):
    def call(number):
        ids, w = np.arange(number * 7) % 50, np.full((64, 64), number, np.float32)
        if number % 5 == 0:
            with pytest.raises(dlcomp.DlcompError, match=f"index {50 + number} is out"):
                lookup([50 + number], w)
        np.testing.assert_array_equal(lookup(ids, w)[0], TABLE[ids] @ (2 * w))

    with ThreadPoolExecutor(4) as callers:
        list(callers.map(call, range(100)))


@pytest.mark.parametrize("index", [50, -51, 2**62, -(2**63)])
def test_an_index_out_of_range_names_its_node_and_the_next_call_succeeds(lookup, index):
    w = np.eye(64, dtype=np.float32)
    message = rf"node 'embed' \(Gather\): index {index} is out of range for an axis of size 50"
    with pytest.raises(dlcomp.DlcompError, match=message):
        lookup([3, index], w)
    np.testing.assert_array_equal(lookup([49, -50], w)[0], 2 * TABLE[[49, 0]])


def test_inputs_are_left_alone_and_results_outlast_the_next_call(lookup):
    ids, w = np.arange(50), np.eye(64, dtype=np.float32)
    y, same = lookup(ids, w)
    assert not np.shares_memory(same, w)
    lookup(ids[::-1], 3 * w)
    np.testing.assert_array_equal(y, 2 * TABLE)
    assert np.array_equal(ids, np.arange(50))
    assert np.array_equal(w, np.eye(64)) and np.array_equal(same, w)


def test_a_timeout_stops_a_loop_and_the_model_goes_on():
    model = dlcomp.compile(endless())
    with pytest.raises(dlcomp.RunTimeout):
        model.run({"count": 2**62}, timeout=0.1)
    assert model.run({"count": 1}, timeout=60)["y"] == 1
    with pytest.raises(dlcomp.DlcompError, match="timeout must be"):
        model.run({"count": 1}, timeout=float("nan"))
