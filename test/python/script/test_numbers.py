"""Both modes give the same bits, and NumPy's wherever NumPy has an answer."""

import numpy as np
import pytest

from both_modes import agree, assert_same
from dlcomp.script import script
from formulas import ANY, BITS, FLOATS, INTEGERS, edges, over_pairs


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_operators_are_numpys(dtype):
    formulas, x = ANY + BITS * (dtype in INTEGERS), edges(dtype)
    results = agree(over_pairs(formulas), x, x, tolerance=0)
    with np.errstate(all="ignore"):
        wanted = [eval(formula, {"x": x[:, None], "y": x}) for formula in formulas]
    assert_same(results, [np.broadcast_to(x, results[0].shape).copy() for x in wanted], 0)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "float16", "float32"])
def test_operators_in_vectors(dtype):
    formulas = [*ANY, "min(x, y)", "max(x, y)", "x if y else y", *BITS * (dtype in INTEGERS)]
    f, x = over_pairs(formulas), edges(dtype)
    schedule = f.schedule(x, x)
    for loop in schedule.loops[1::2]:
        schedule = schedule.vectorize(loop)
    agree(f, x, x, native=schedule.compile(), tolerance=0)


@pytest.mark.parametrize(
    "types", ["int8 uint8", "int64 uint64", "uint64 int16", "int32 float32", "float16 uint8"]
)
def test_mixed_types_promote_as_in_numpy(types):
    formulas, (x, y) = [x for x in ANY if "y" in x], map(edges, types.split())
    results = agree(over_pairs(formulas), x, y, tolerance=0)
    with np.errstate(all="ignore"):
        assert_same(results, [eval(formula, {"x": x[:, None], "y": y}) for formula in formulas], 0)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "uint64", *FLOATS])
def test_casts(dtype):
    casts = [f"{name}(x)" for name in (*INTEGERS, *FLOATS, "int", "float", "bool")]
    x = edges(dtype)
    results = agree(over_pairs(casts), x, x[:1], tolerance=0)
    for name, result in zip(INTEGERS + FLOATS, results):
        with np.errstate(all="ignore"):
            is_defined = dtype in INTEGERS or name in FLOATS or (x >= 0) & (x < 100)
            assert_same(result[:, 0][is_defined], x.astype(name)[is_defined], 0)


def test_a_float_saturates_on_its_way_to_an_integer():
    x = np.float32([np.nan, np.inf, -1e30, -2.9])
    (result,) = agree(over_pairs(["int32(x)"]), x, x[:1])
    assert result[:, 0].tolist() == [0, 2**31 - 1, -(2**31), -2]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint64"])
def test_functions_of_integers(dtype):
    formulas = ["x ** y", "x ** 3", "popcount(x)", "ceil_div(x, y)", "min(x, y)", "max(x, y, 3)"]
    formulas += [
        "x + 1000",
        "x // 1000",
        "1000 % x",
        "x < 1000",
        "x > -1",
        "x * j",
        "i // y",
        "x >> j",
    ]
    formulas += ["x and y", "x or 1000", "not x", "x < y <= 7", "x == 2**64 - 1", "x * 0.5"]
    agree(over_pairs(formulas), edges(dtype), edges(dtype), tolerance=0)


def test_integer_powers_and_ceil_div_have_the_right_values():
    x, y = np.int32([-1, 2, -7]), np.int32([-3, 0, 5, 31])
    powers, quotients = agree(over_pairs(["x ** y", "ceil_div(x, y)"]), x, y)
    assert powers[:2].tolist() == [[-1, 1, -1, -1], [0, 1, 32, -(2**31)]]
    assert quotients.tolist() == [[1, 0, 0, 0], [0, 0, 1, 1], [3, 0, -1, 0]]


def test_plain_ints_wrap_around_at_64_bits():
    @script
    def scramble(n):
        out, h = output_tensor((n, 4), "int64"), 1
        for i in range(n):
            h = h * 6364136223846793005 + 1442695040888963407
            out[i, 0], out[i, 1] = h % 1000, i * 6364136223846793005 // 7
            out[i, 2], out[i, 3] = (i - 3) // (i - 2) + (i - 5) % (2 - i), (i - 3) >> 1
        return out

    out = agree(scramble, 6)
    assert (
        out[1, 0]
        == (
            (7806831264735756412 * 6364136223846793005 + 1442695040888963407 + 2**63) % 2**64
            - 2**63
        )
        % 1000
    )
    assert out[:, 2].tolist() == [2, 2, 0, 0, -1, 0]


def test_a_hash_with_large_literals():
    @script
    def fnv(data):
        h = 0xCBF29CE484222325
        for i in range(len(data)):
            h = (h ^ uint64(data[i])) * 0x100000001B3
        return h

    assert agree(fnv, np.frombuffer(b"foobar", np.uint8)) == 0x85944171F73967E8


def test_a_literal_has_its_later_type_even_before_that_is_assigned():
    @script
    def f(a, n):
        total, least = 0, 1000
        for i in range(n):
            total += a[i]
            least = min(least, a[i])
        return total - 1, least

    a = np.uint8([200, 100])
    native = f.compile(a, 0)
    assert agree(f, a, 0, native=native) == (np.uint8(255), 1000)
    assert agree(f, a, 2, native=native) == (np.uint8(43), 100)


def test_a_store_converts():
    @script
    def f(a):
        c = output_tensor((3, len(a)), "int8")
        for i in range(len(a)):
            c[0, i], c[1, i] = a[i], i * 100
            c[2, i] += a[i] > 0
        return c

    assert agree(f, np.float32([np.nan, 300.5, -1.5])).tolist() == [
        [0, 44, -1],
        [0, 100, -56],
        [0, 1, 0],
    ]
