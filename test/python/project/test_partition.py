"""The account that `bench/partition.py` gives of how work divides among cores."""

import importlib

import pytest

from dlcomp.dialects.dlgraph import build
from native import floats, lower, trace
from places import BENCH


@pytest.fixture
def partition(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return importlib.import_module("partition")


@pytest.mark.parametrize(
    ("region", "cores", "time"),
    [
        ((7,), 64, 7),
        ((1,) * 36, 16, 3),
        ((1,) * 4096, 64, 64),
        ((5, 5, 0, 0), 2, 5),  # The idle thread takes from the other's share.
        ((5, 5, 0, 0, 0, 0, 0, 0), 2, 10),  # The owner has claimed both at once.
    ],
)
def test_the_time_of_a_region(partition, region, cores, time):
    assert partition.pool_time(region, cores) == time


@pytest.mark.parametrize(("m", "k", "n"), [(197, 96, 256), (197, 8192, 256), (3, 8, 64)])
def test_short_blocks_and_spills_add_up_to_the_product(partition, m, k, n):
    module = trace(lambda x: build.matmul(x, build.constant(floats(k, n))), [floats(m, k)])
    with lower(module, "memref", target="x86-64-v4").context:
        (call,) = partition.calls_of(module)
    assert call.work == m * n * (k + partition.ELEMENT_WORK)
    assert (len(call.regions) > 1, call.time(2) == call.work) == (k == 8192, m == 3)
