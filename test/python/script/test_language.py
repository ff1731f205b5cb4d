"""Statements, arguments and results."""

import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dlcomp
from both_modes import agree, numbers, symbolic
from dlcomp.script import parse, placeholder, script
from seeded import floats

SCALE = 3
TABLE = np.arange(256, dtype=np.int32) ** 2
TAPS = [0.25, 0.5, 0.25]


@script
def clamp(x, low, high=1.0):
    if x < low:
        return low
    if x > high:
        return high
    return x


@script
def dot(a, b):
    s = 0
    for i in range(len(a)):
        s += a[i] * b[i]
    return s


def test_it_is_plain_python(capsys):
    lines, seen = [], []

    @script
    def f(a):
        for i in range(2):
            print("at", i, type(a).__name__, f"{a[i]:.1f}")
            seen.append(a.sum())
        return a[0] + 1

    def trace(frame, event, _):
        if frame.f_code.co_name == "f" and frame.f_code.co_filename == __file__:
            lines.append(frame.f_lineno - f.function.__code__.co_firstlineno)
            return trace
        return None

    f(a := np.float32([1, 2]))
    sys.settrace(trace)
    try:
        f(a)
    finally:
        sys.settrace(None)
    assert capsys.readouterr().out == "at 0 ndarray 1.0\nat 1 ndarray 2.0\n" * 2
    assert (seen, sorted(set(lines))) == ([3] * 4, [1, 2, 3, 4, 5])


def test_compiled_code_passes_over_print(capfd):
    @script
    def f(a):
        print("only in Python", a[0])
        return a[0]

    assert f.compile(floats(1))(np.float32([2])) == 2
    assert capfd.readouterr().out == ""


def test_keywords_can_be_imported_or_spelled_as_in_numpy():
    from dlcomp import script as language
    from dlcomp.script import float32, output_tensor, sqrt

    @script
    def f(a):
        c = output_tensor(a.shape, float32)
        for i in language.serial(len(a)):
            c[i] = sqrt(np.float32(i)) + math.tanh(a[i]) + np.maximum(a[i], 0)
        return c

    a = floats(5)
    np.testing.assert_allclose(agree(f, a), np.arange(5) ** 0.5 + np.tanh(a) + a.clip(0), 1e-6)


def test_symbolic_sizes_take_any_size():
    @script
    def differences(a):
        c = output_tensor((a.shape[0], a.shape[1] - 1), a.dtype)
        for i in range(c.shape[0]):
            for j in range(c.shape[-1]):
                c[i, j] = a[i, j + 1] - a[i][j]
        return c

    native = differences.compile(placeholder(("n", "m")))
    for shape in [(3, 5), (1, 1), (0, 4)]:
        assert np.array_equal(
            agree(differences, floats(*shape), native=native), np.diff(floats(*shape))
        )
    assert "report" not in str(differences.lower(placeholder(("n", "m"))))
    with pytest.raises(dlcomp.DlcompError, match=r"py:\d+:13: a size of the result would be -1"):
        native(floats(2, 0))


def test_numbers_are_passed_at_run_time():
    @script
    def f(a, n, scale, seed, flag=False):
        c = output_tensor((n + 1,), a.dtype)
        for i in range(n):
            c[i] = a[(seed + i) % len(a)] * scale if flag else -1
        return c, seed * 2, scale

    a, native = floats(5), f.compile(floats(5), 1, 1.0, 0)
    c, doubled, _ = agree(f, a, 3, 0.5, 2**62 + 1, True, native=native)
    assert (c.tolist(), doubled) == ([*(a[:3] * np.float32(0.5)), 0], 2 - 2**63)
    assert native(a, n=1, seed=0, scale=2.0)[0].tolist() == [-1, 0]
    with pytest.raises(dlcomp.DlcompError, match="'n' is used as a size, so it must be within"):
        native(a, 2**40, 1.0, 0)


def test_a_number_that_is_needed_at_compile_time_is_fixed():
    @script
    def f(arrays, count, kind):
        c = output_tensor(arrays[0].shape, kind)
        for n in const_range(count):
            for i in range(len(c)):
                c[i] += arrays[n][i]
        return c

    arrays = [floats(4), numbers("int8", 4), floats(4)]
    native = f.compile(arrays, 2, "float64")
    assert np.array_equal(
        agree(f, arrays, 2, "float64", native=native), arrays[0].astype("f8") + arrays[1]
    )
    for wrong, message in [
        ((arrays, 3, "float64"), "count = 2"),
        ((arrays[1:], 2, "float64"), "3 items"),
    ]:
        with pytest.raises(dlcomp.DlcompError, match=message):
            native(*wrong)


def test_captured_constants():
    offset = 0.5

    @script
    def f(a):
        c = output_tensor((len(a) - 2,), "float64")
        for i in range(len(c)):
            for k, tap in enumerate(TAPS):
                c[i] += TABLE[a[i + k]] * tap * SCALE + offset
        return c

    a = numbers("uint8", 9)
    np.testing.assert_allclose(agree(f, a), np.convolve(TABLE[a], TAPS, "valid") * 3 + 1.5)
    assert "report" not in str(f.lower(a))
    offset = 1.5
    np.testing.assert_allclose(agree(f, a), np.convolve(TABLE[a], TAPS, "valid") * 3 + 4.5)


def test_scripts_call_scripts():
    @script
    def fill(row, value):
        for j in range(len(row)):
            row[j] = value

    @script
    def f(a, b):
        c, d = output_tensor((len(a),)), output_tensor(a.shape)
        for i in parallel(len(a)):
            c[i] = clamp(dot(a[i], b), low=-1)
            fill(d[i], c[i])
        return c, d

    a, b = floats(9, 4), floats(4)
    c, d = agree(f, a, b)
    np.testing.assert_allclose(c, (a @ b).clip(-1, 1), 1e-5)
    assert np.array_equal(d, c[:, None] * np.ones(4))


def test_while_with_values_that_swap():
    @script
    def euclid(a, b):
        steps = 0
        while b != 0:
            a, b = b, a % b
            steps += 1
        return a, steps

    native = euclid.compile(1, 1)
    assert agree(euclid, 1071, 462, native=native) == (21, 3)
    text = str(euclid.lower(1, 1))
    assert "scf.while" in text
    assert "alloca" not in text


def test_an_exit_in_a_loops_else_leaves_the_outer_loop():
    @script
    def f(a):
        count = 0
        for i in range(len(a)):
            for j in range(2):
                if a[i, j] < 0:
                    break
            else:
                if a[i, 0] == 9:
                    break
                continue
            count += 1
        return count

    assert agree(f, np.array([[1, 1], [1, -1], [1, 1], [9, 1], [-1, 1]])) == 1


def test_break_continue_and_early_returns():
    @script
    def f(a, wanted):
        c, count = output_tensor(a.shape, a.dtype), 0
        for i in range(len(a) - 1, -1, -2):
            if a[i] % 3 == 0:
                continue
            if a[i] == wanted:
                break
            c[count] = a[i]
            count += 1
        else:
            c[-1] = -1
        while True:
            count -= 1
            if count < 2:
                return c
            c[count] += 100

    a, native = np.arange(12), f.compile(np.arange(12), 0)
    assert agree(f, a, 1, native=native).tolist() == [11, 7, 105, *[0] * 9]
    assert agree(f, a, 2, native=native).tolist() == [11, 7, 105, 101, *[0] * 7, -1]


def test_a_variable_that_both_branches_assign_can_be_used_after_them():
    @script
    def f(a, b):
        c = a + b
        if a < 5:
            c = c * 2 + 1
            d = c * 3 - 1
        else:
            c = c * 2 + 2
            d = c * 3 - 1
        return c + 2, d

    native = f.compile(0, 0)
    assert [agree(f, a, 1, native=native) for a in (1, 7)] == [(7, 14), (20, 53)]


def test_loops_whose_bounds_and_steps_are_data():
    @script
    def spmv(starts, columns, values, x, step):
        y = output_tensor((len(starts) - 1,), x.dtype)
        for row in parallel(len(y)):
            for at in vectorize(starts[row], starts[row + 1]):
                y[row] += values[at] * x[columns[at]]
        for i in range(len(y) - 1, 0, step):
            y[i] = -y[i]
        return y

    dense = floats(6, 40) * (floats(6, 40, seed=1) > 0)
    rows, columns = dense.nonzero()
    starts, x = np.searchsorted(rows, np.arange(7)), floats(40)
    y = agree(spmv, starts, columns, dense[rows, columns], x, -2)
    np.testing.assert_allclose(y, dense @ x * [1, -1, 1, -1, 1, -1], 1e-4)


def test_an_argument_is_updated_in_place():
    @script
    def sort(a):
        for i in range(1, len(a)):
            j = i
            while j > 0 and a[j - 1] > a[j]:
                a[j], a[j - 1] = a[j - 1], a[j]
                j -= 1
        return a

    whole, native = floats(30), sort.compile(placeholder("n"))
    assert native(part := whole[::2]) is part
    assert np.array_equal(whole[::2], np.sort(floats(30)[::2]))
    assert np.array_equal(whole[1::2], floats(30)[1::2])


@pytest.mark.parametrize("length", [3, 100_000])
def test_each_allocation_starts_as_zeros(length):
    @script
    def f(a):
        c, kept = output_tensor((8,), "int64"), allocate(a.shape, "int64")
        for i in range(len(a)):
            kept[i] = a[i]
        for i in parallel(8):
            t = allocate(a.shape, "int64")
            for j in range(i % 2, len(a), 2):
                t[j] += kept[j] + i
            for j in range(len(a)):
                c[i] += t[len(a) - 1 - j]
        return c

    a, native = np.arange(length), f.compile(placeholder("n", "int64"), threads=3)
    assert native(a).tolist() == [(a[i % 2 :: 2] + i).sum() for i in range(8)]


def test_compute_with_reduction_axes():
    @script
    def f(a, b):
        k = reduce_axis(a.shape[1])
        c = compute((len(a), b.shape[1]), lambda i, j: sum(a[i, k] * b[k, j], axis=k))
        peak = compute((len(c),), lambda i: max(c[i, j] for j in range(c.shape[1]) if j != 1))
        return c, peak, sum(x > 0 for x in peak), prod(peak[i] for i in range(2))

    a, b = floats(4, 5), floats(5, 3)
    c, peak, count, product = agree(f, a, b)
    np.testing.assert_allclose(c, a @ b, 1e-5)
    assert np.array_equal(peak, c[:, ::2].max(1))
    assert (count, product) == ((peak > 0).sum(), peak[0] * peak[1])


def test_bounds_are_inferred():
    @script
    def convolve(x, w, stride):
        c, k = reduce_axis(), reduce_axis()
        return compute(lambda f, i: sum(x[c, stride * i + 2 * k] * w[f, c, k], axis=(c, k)))

    x, w = floats(2, 17), floats(5, 2, 3)
    native = convolve.compile(*symbolic(x, w), 1)
    windows = np.lib.stride_tricks.sliding_window_view(x, 5, 1)[:, ::3, ::2]
    np.testing.assert_allclose(
        agree(convolve, x, w, 3, native=native), np.einsum("cik,fck->fi", windows, w), 1e-4
    )
    assert agree(convolve, x[:, :2], w, 1, native=convolve.compile(x[:, :2], w, 1)).shape == (5, 0)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ik,kj->ij", "34 45"),
        ("bij,bjk", "234 245"),
        ("ii->i", "33"),
        ("i,i", "4 4"),
        ("ij->ji", "23"),
    ],
)
def test_einstein_notation(equation, shapes):
    arrays = [floats(*map(int, shape)) for shape in shapes.split()]
    names = ", ".join("ab"[: len(arrays)])
    f = parse(f"def f({names}):\n    return einsum('{equation}', {names})")
    np.testing.assert_allclose(agree(f, *arrays), np.einsum(equation, *arrays), 1e-5)


def test_the_axes_of_one_letter_must_be_equally_long():
    f = parse("def f(a, b):\n    return einsum('ik,kj', a, b)")
    native = f.compile(placeholder(("m", "k")), placeholder(("l", "n")))
    for mode in (f, f.compile, native):
        with pytest.raises(dlcomp.DlcompError, match=r":2:12: the axes that 'k' .* are 3 and 4"):
            mode(floats(2, 3), floats(4, 5))


def test_parse_takes_a_module():
    text = """
        WIDTH = 2

        def twice(x):
            return x * WIDTH

        @any.decorator
        def f(a):
            return compute(a.shape, lambda i: twice(a[i]) + BIAS)
    """
    assert agree(parse(text, {"BIAS": 1}), np.int8([1, 100])).tolist() == [3, -55]


def test_a_script_can_be_pickled_and_its_model_saved(tmp_path):
    a = floats(4)
    assert pickle.loads(pickle.dumps(dot))(a, a) == dot(a, a)
    dot.compile(a, a).model.save(tmp_path / "dot.dlc")
    np.testing.assert_allclose(dlcomp.load(tmp_path / "dot.dlc")(a, a), a @ a, 1e-6)


def test_threads_may_emulate_and_compile_at_once():
    def both(n):
        a = floats(n)
        return np.isclose(dot(a, a), dot.schedule(a, a).vectorize("i").compile()(a, a))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(both, range(20, 26)))
