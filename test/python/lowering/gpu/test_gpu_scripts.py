"""Scripts whose loops are bound to blocks and threads, on the emulator."""

import numpy as np
import pytest

import dlcomp
from dlcomp.script import allocate, bind, output_tensor, parallel, placeholder, script
from native import floats
from plain_scripts import product

EMULATOR = "gpu-emulator"


@script
def reversed_rows(a):
    out = output_tensor(a.shape, a.dtype)
    for i in bind("blockIdx.x", len(a)):
        row = allocate(40, a.dtype, "shared")
        for t in bind("threadIdx.x", 40):
            row[t] = a[i, t]
        row[0] = row[0] + row[39]
        for t in bind("threadIdx.x", 40):
            out[i, t] = row[39 - t]
    return out


@script
def total(a):
    s = 0.0
    for t in bind("threadIdx.x", len(a)):
        s += a[t]
    return s


@script
def diffuse(a, steps):
    b = allocate(a.shape, a.dtype)
    for _ in range(steps):
        for i in parallel(len(a) - 2):
            b[i + 1] = (a[i] + a[i + 2]) / 2
        for i in parallel(len(a)):
            a[i] = b[i]
    return a


@script
def lookup(table, indices):
    out = output_tensor(len(indices), table.dtype)
    for t in bind("threadIdx.x", len(indices)):
        out[t] = table[indices[t]]
    return out


def test_threads_exchange_values_through_shared_memory():
    kernel = reversed_rows.compile(placeholder(("n", 40)), target=EMULATOR)
    for a in (floats(3, 40), floats(0, 40)):
        np.testing.assert_array_equal(kernel(a), reversed_rows(a))


def test_a_product_that_is_fetched_into_shared_memory_together():
    a, b = floats(37, 29), floats(29, 21)
    s = product.schedule(a, b, target=EMULATOR).tile(i=16, j=8, k=8)
    s = s.cache_read("a", "k").cache_read("b", "k")
    s = s.bind("i", "blockIdx.y").bind("j", "blockIdx.x")
    s = s.bind("i_inner", "threadIdx.y").bind("j_inner", "threadIdx.x")
    np.testing.assert_allclose(s.compile()(a, b), a @ b, atol=1e-4)


@pytest.mark.parametrize("is_automatic", [False, True])
def test_a_script_without_bound_loops(is_automatic):
    a, b = floats(70, 40), floats(40, 33)
    s = product.schedule(a, b, target=EMULATOR)
    np.testing.assert_allclose((s.auto() if is_automatic else s).compile()(a, b), a @ b, atol=1e-4)


def test_a_sum_over_a_bound_loop_is_no_race():
    a = floats(500)
    assert total.compile(a, target=EMULATOR)(a) == pytest.approx(a.sum(), abs=1e-3)


@pytest.mark.parametrize("target", ["host", EMULATOR])
def test_a_loop_around_parallel_ones_whose_count_is_the_last_argument(target):
    a = floats(700)
    np.testing.assert_array_equal(diffuse.compile(a, 3, target=target)(a.copy(), 3), diffuse(a, 3))


def test_an_index_out_of_range_names_its_line():
    table, indices = floats(5), np.arange(3000) % 5
    kernel = lookup.compile(table, indices, target=EMULATOR)
    np.testing.assert_array_equal(kernel(table, indices), table[indices])
    with pytest.raises(
        dlcomp.DlcompError, match=r"test_gpu_scripts.py:\d+.* index 5 is out of range"
    ):
        kernel(table, indices + 1)


def test_too_much_shared_memory_is_refused():
    a = floats(2, 30_000)
    s = product.schedule(a, a.T, target="cuda:sm_80").cache_read("a", "i").bind("i", "blockIdx.x")
    with pytest.raises(dlcomp.DlcompError, match=r"needs 120000 bytes of shared memory"):
        s.bind("j", "threadIdx.x").compile()


def test_a_loop_that_carries_a_variable_gets_barriers():
    @script
    def f(a):
        b, total = output_tensor(64, a.dtype), 0.0
        for _ in range(4):
            for t in bind("threadIdx.x", 64):
                b[t] = a[t] + total
            total += b[63]
        return b

    a = np.arange(64, dtype=np.float32)
    assert f.compile(a, target=EMULATOR)(a).tolist() == (a + 7 * 63).tolist()
