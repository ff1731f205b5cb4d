"""Each construct of the hybrid script that this language follows, in both modes."""

import numpy as np
import pytest

import dlcomp
from both_modes import agree
from dlcomp.script import ScriptError, placeholder, script
from seeded import floats


@script
def outer_product(a, b):
    c = output_tensor((100, 99), "float32")
    for i in range(a.shape[0]):
        for j in range(b.shape[0]):
            c[i, j] = a[i] * b[j]
    return c


def test_the_outer_product():
    a, b = floats(100), floats(99)
    assert np.array_equal(agree(outer_product, a, b, tolerance=0), np.outer(a, b))


def test_the_outer_product_on_placeholders():
    native = outer_product.compile(placeholder((100,), name="a"), placeholder((99,), name="b"))
    agree(outer_product, floats(100), floats(99), native=native, tolerance=0)


def test_the_outer_product_with_a_schedule():
    a, b = floats(100), floats(99)
    schedule = outer_product.schedule(a, b).split("j", 4, "ji").vectorize("ji")
    agree(outer_product, a, b, native=schedule.compile(), tolerance=0)


def test_keywords_are_never_left_in_the_globals():
    before = dict(globals())
    outer_product(floats(100), floats(99))
    with pytest.raises(IndexError):
        outer_product(floats(101), floats(99))
    assert globals() == before
    assert "output_tensor" not in before  # An earlier test may have made the first call.


def test_the_five_loops():
    @script
    def loops(a):
        c = output_tensor((5, 19), a.dtype)
        for i in range(19):
            c[0, i] = a[i]
        for i in unroll(19):
            c[1, i] = a[i] + 1
        for i in parallel(19):
            c[2, i] = a[i] + 2
        for i in vectorize(19):
            c[3, i] = a[i] + 3
        for i in const_range(19):
            c[4, i] = a[i] + 4
        return c

    a = floats(19)
    assert np.array_equal(agree(loops, a), [a + n for n in range(5)])


def test_a_container_is_indexed_in_a_const_range():
    @script
    def foo(a, b):
        c = output_tensor(a.shape, a.dtype)
        for i in const_range(len(a)):
            c[i] = a[i] + b[i]
        return c

    a, native = floats(3), foo.compile(floats(3), [0.0] * 3)
    assert np.array_equal(
        agree(foo, a, [1.0, 2.0, 4.5], native=native), a + np.float32([1, 2, 4.5])
    )


def test_a_variable_lasts_as_long_as_its_scope():
    @script
    def row_sums(a):
        b = output_tensor((5,), a.dtype)
        for i in range(5):
            s = 0
            for j in range(5):
                s += a[i, j]
            b[i] = s
        return b

    @script
    def too_late(a):
        for i in range(5):
            s = a[i, 0]
        a[0, 0] = s

    a = floats(5, 5)
    np.testing.assert_allclose(agree(row_sums, a), a.sum(1), 1e-5)
    for mode in (too_late, too_late.compile):
        with pytest.raises(ScriptError, match="'s' is used outside the scope"):
            mode(a)


def test_conditions():
    @script
    def choose(a, b):
        c, d = output_tensor(a.shape, a.dtype), output_tensor(a.shape, a.dtype)
        for i in range(len(a)):
            if a[i] > 0 and b[i] > 0:
                c[i] = 1
            else:
                c[i] = 2
            d[i] = a[i] if a[i] > b[i] else b[i]
        return c, d

    a, b = floats(20), floats(20, seed=1)
    c, d = agree(choose, a, b)
    assert np.array_equal(c, np.where((a > 0) & (b > 0), 1, 2))
    assert np.array_equal(d, np.maximum(a, b))


def test_the_mathematical_functions():
    @script
    def functions(x, n):
        y, m = output_tensor((8, len(x))), output_tensor((2, len(x)), n.dtype)
        for i in range(len(x)):
            y[0, i], y[1, i], y[2, i], y[3, i] = log(x[i]), exp(x[i]), sqrt(x[i]), rsqrt(x[i])
            y[4, i], y[5, i], y[6, i] = sigmoid(x[i]), tanh(x[i]), power(x[i], 1.5)
            y[7, i], m[0, i], m[1, i] = round(x[i]), popcount(n[i]), ceil_div(n[i], 4)
        return y, m

    x, n = np.float32([0.5, 1.5, 2.5, 3.25]), np.int32([0, 7, -1, -9])
    y, m = agree(functions, x, n, tolerance=1e-6)
    wanted = [np.log(x), np.exp(x), x**0.5, x**-0.5, 1 / (1 + np.exp(-x)), np.tanh(x), x**1.5]
    np.testing.assert_allclose(y, [*wanted, [0, 2, 2, 3]], 1e-6)
    assert m.tolist() == [[0, 3, 32, 31], [0, 2, 0, -2]]


def test_a_bound_loop_writes_to_an_argument():
    @script
    def copy(a, b):
        for tx in bind("threadIdx.x", 100):
            a[tx] = b[tx]

    for mode in (copy, copy.compile(floats(100), floats(100))):
        a, b = floats(100), floats(100, seed=1)
        assert mode(a, b) is None
        assert np.array_equal(a, b)


def test_an_assertion():
    @script
    def positive(a):
        for i in range(len(a)):
            assert a[i] > 0, "error message"
        return a

    for mode in (positive, positive.compile(floats(2))):
        assert mode(np.float32([1, 2])).tolist() == [1, 2]
        with pytest.raises(dlcomp.DlcompError, match=r"py:\d+:13: assertion failed: error message"):
            mode(np.float32([1, -2]))


def test_allocate_with_scopes_and_max_num_threads():
    @script
    def staged(a):
        c = output_tensor(a.shape, a.dtype)
        count = max_num_threads()
        for block in bind("blockIdx.x", ceil_div(len(a), count)):
            tile = allocate((count,), a.dtype, "shared")
            for t in bind("threadIdx.x", count):
                if block * count + t < len(a):
                    own = allocate((1,), "float32", "local")
                    own[0] = a[block * count + t]
                    tile[t] = own[0] * 2
            for t in bind("threadIdx.x", count):
                if block * count + t < len(a):
                    c[block * count + t] = tile[t]
        return c

    assert np.array_equal(agree(staged, floats(37)), floats(37) * 2)
