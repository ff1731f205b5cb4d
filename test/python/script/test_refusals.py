"""What a script may not do, and what it may not be given."""

import re

import numpy as np
import pytest

import dlcomp
from dlcomp.script import ScriptError, parse, placeholder, script
from seeded import floats

WRONG = {
    "for i in range(2):\n  c = a.shape[i]": ("3:17", "an index of a shape must be a constant"),
    "for i in range(2):\n  c = [1, 2][i]": ("3:16", "an index of a list must be a constant"),
    "if a[0] > 0:\n  s = 1\nreturn s": ("4:10", "'s' is used outside the scope"),
    "for i in range(2):\n  pass\nreturn i": ("4:10", "'i' is used outside the scope"),
    "for i in range(2):\n  i = 1": ("3:5", "'i' is a loop's variable"),
    "for i in range(2):\n  for i in range(2): pass": ("3:9", "'i' is declared already"),
    "s += 1": ("2:3", "'s' is used before it is assigned"),
    "é = 'é' + unknown": ("2:13", "the name 'unknown' is not defined"),
    "return a[0.5]": ("2:10", "an index must be an integer, not float"),
    "return a[0, 0]": ("2:10", "2 indices for an array of rank 1"),
    "return a[0] & 1": ("2:10", "needs integers"),
    "s = int8(0)\nfor i in range(2):\n  s = a[i]": ("4:5", "'s' was declared as int8"),
    "c = output_tensor((2,), 'complex64')": ("2:7", "scripts have no type complex64"),
    "c = allocate((2,), 'float32', 'texture')": ("2:7", "the scope must be one of"),
    "c = allocate((-1,))": ("2:7", "would be -1"),
    "for i in bind('x', 2): pass": ("2:12", "the axis must be one of"),
    "for i in range(0, 2, 0): pass": ("2:3", "must not be 0"),
    "for i in range(3):\n  c = allocate((i,))": ("3:9", "a shape can depend only on"),
    "return exp(1, 2)": ("2:10", "cannot call exp"),
    "return compute(lambda i: i)": ("2:10", "cannot infer the range of 'i'"),
    "return einsum('i,j', a)": ("2:10", "the equation has 2 operands, not 1"),
    "x, y = a.shape": ("2:3", "1 values for 2 targets"),
}
ONLY_PYTHON = {
    "return a[None]": "add an axis",
    "return a + a": "numbers only",
    "return a.sum()": "the attribute 'sum'",
    "return sorted(a)": "a call of sorted",
    "try:\n  pass\nfinally:\n  pass": "this kind of statement",
    "return {1: 2}": "this kind of expression",
    "return 1 if a[0] > 9e9 else f(a + 9e9)": "numbers only",
}


def with_body(body):
    return parse("def f(a):\n" + "".join(f"  {line}\n" for line in body.split("\n")))


@pytest.mark.parametrize("body", WRONG)
def test_an_error_has_its_place_in_both_modes(body):
    f, (place, message) = with_body(body), WRONG[body]
    for mode in (f, f.compile):
        with pytest.raises(ScriptError, match=f"^<script \\w+>:{place}: .*{re.escape(message)}"):
            mode(floats(2))


@pytest.mark.parametrize("body", ONLY_PYTHON)
def test_other_python_is_emulated_but_not_compiled(body):
    f = with_body(body)
    f(floats(2))
    with pytest.raises(ScriptError, match=f":2:\\d+: .*{ONLY_PYTHON[body]}"):
        f.compile(floats(2))


def test_an_error_shows_the_line_of_the_users_file():
    @script
    def f(a):
        return a[0] + missing

    line = f.function.__code__.co_firstlineno + 2
    with pytest.raises(ScriptError) as caught:
        f.compile(floats(1))
    assert str(caught.value).splitlines() == [
        f"{__file__}:{line}:23: the name 'missing' is not defined",
        "    return a[0] + missing",
        "                  ^",
    ]


@pytest.mark.parametrize("loop", ["range", "parallel", "vectorize"])
@pytest.mark.parametrize("index", [5, -1, 2**62, -(2**63), 2**63 - 1])
def test_an_index_from_data_is_checked(loop, index):
    head = "def f(a, at):\n  c = output_tensor(at.shape)\n"
    f = parse(f"{head}  for i in {loop}(len(at)):\n    c[i] = a[at[i]]\n  return c")
    a, at = floats(5), np.arange(20) % 5
    native, wrong = f.compile(placeholder("n"), at), np.where(np.arange(20) == 11, index, at)
    for mode in (f, native):
        with pytest.raises(
            dlcomp.DlcompError, match=f":4:12: index {index} is out of range for an axis of size 5"
        ):
            mode(a, wrong)
        assert np.array_equal(mode(a, at), a[at])
    with pytest.raises(dlcomp.DlcompError, match="axis of size 0"):
        native(floats(0), at)


@pytest.mark.parametrize("loop", ["range", "vectorize"])
def test_sizes_that_do_not_match_are_caught(loop):
    f = parse(f"def f(a, b):\n  for i in {loop}(len(a)):\n    a[i] += b[i]")
    native, a = f.compile(placeholder("n"), placeholder("m")), floats(20)
    with pytest.raises(dlcomp.DlcompError, match=":3:13: index 17 is out of range"):
        native(a, floats(17))
    assert np.array_equal(a, floats(20))
    native(a, floats(21))
    assert np.array_equal(a, floats(20) + floats(21)[:20])


def test_a_search_that_runs_off_the_end_stops():
    f = with_body("i = 0\nwhile a[i] != 5:\n  i += 1\nreturn i")
    with pytest.raises(dlcomp.DlcompError, match="index 3 is out of range"):
        f.compile(floats(3))(floats(3))


def test_an_endless_loop_can_be_stopped():
    model = with_body("n = 0\nwhile a[0] < 9:\n  n += 1\nreturn n").compile(floats(1)).model
    with pytest.raises(dlcomp.RunTimeout):
        model.run({"a": floats(1)}, timeout=0.05)


def test_a_buffer_that_no_memory_can_hold():
    f = parse(
        "def f(n):\n  t = allocate((n, n, n, n))\n  t[n - 1, 0, 0, 0] = 1\n  return t[1, 0, 0, 0]"
    )
    native = f.compile(2)
    assert native(2) == 1
    with pytest.raises(dlcomp.DlcompError, match="out of memory"):
        native(2**16)


def test_arguments_are_checked():
    f = parse("def f(a, b):\n  a[0] = b[1]")
    a, frozen, native = floats(2), floats(2), f.compile(floats(2), floats(2))
    frozen.flags.writeable = False
    for mode in (f, native):
        for arguments, message in [
            ((a, a), "shares memory"),
            ((frozen, a), "writable"),
            ((a,), "missing"),
        ]:
            with pytest.raises(dlcomp.DlcompError, match=message):
                mode(*arguments)
    with pytest.raises(dlcomp.DlcompError, match="'b' has dtype float64"):
        native(a, np.zeros(2))
    with pytest.raises(dlcomp.DlcompError, match="argument 'b': scripts have no type complex"):
        f.compile(a, np.zeros(2, complex))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: parse("def f(:"), ":1:7: invalid syntax"),
        (lambda: parse("x = 1"), "defines no function"),
        (lambda: script(lambda: 0), "made by `def`"),
        (lambda: placeholder((-1,)), "a size must be"),
        (lambda: parse("def f(n):\n  return f(n)").compile(1), "calls itself"),
        (lambda: parse("def f(n):\n  return n").compile(1, target="z80"), "unknown target"),
    ],
)
def test_other_mistakes(make, message):
    with pytest.raises(dlcomp.DlcompError, match=message):
        make()
