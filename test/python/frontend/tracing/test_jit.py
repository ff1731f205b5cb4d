"""What `jit` takes, when it traces, and what it refuses."""

import inspect
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dlcomp
from dlcomp import DlcompError, jit, ops
from finite_differences import normal

Pair = namedtuple("Pair", "left right")


def counted(function, **options):
    traces = []

    def spy(x, n=1):
        traces.append(n)
        return function(x, n)

    return jit(spy, **options), traces


def test_trees_go_in_and_out():
    @jit
    def function(p, *, extra):
        return {"sum": p["a"].left + p["b"][0] + extra, "rest": Pair(None, [p["a"].right, 2])}

    found = function({"a": Pair(np.ones(2), 5), "b": [np.arange(2)]}, extra=0.5)
    assert found["sum"].tolist() == [1.5, 2.5]
    assert found["rest"] == Pair(None, [5, 2])
    assert jit(lambda x: (x,))(1) == (1,)
    assert jit(lambda: None)() is None


def test_it_traces_once_for_each_kind():
    function, traces = counted(lambda x, n: x * n)
    x = np.ones(2, np.float32)
    assert [function(x, n)[0] for n in (2.0, 3.0)] == [2, 3]
    assert function(x, 2.0).dtype == np.float32
    assert function(np.arange(4, dtype=np.float32)[::2], 2.0).tolist() == [0, 4]
    assert len(traces) == 1
    function(np.ones(3, np.float32), 2.0), function(np.ones(2), 2.0)
    assert len(traces) == 3


def test_a_python_integer_does_not_wrap_around():
    function = jit(lambda x, n: x < n)
    assert function(np.int8([1]), 127) and function(np.uint64([1]), 2**62)
    with pytest.raises(DlcompError, match="256 is out of range"):
        function(np.int8([1]), 256)


def test_numpy_passes_on_what_it_can():
    assert jit(lambda x: np.sum(np.abs(x)) + np.mean(x, axis=0))(np.array([-1.0, 3.0])) == 5


def test_static_arguments():
    function, traces = counted(lambda x, n: ops.stack([x] * n), static="n")
    assert [len(function(np.ones(2), n)) for n in (2, 3, 2)] == [2, 3, 2]
    assert traces == [2, 3]
    assert jit(lambda x, negates: -x if negates else x)(1, True) == -1


def test_symbolic_sizes():
    function, traces = counted(lambda x, n: x.sum(0) / x.shape[0] + n, dynamic={"x": {0: "batch"}})
    for x in (normal(1, 3), normal(7, 3)):
        np.testing.assert_allclose(function(x, 1), x.mean(0) + 1)
    assert len(traces) == 1
    both = jit(lambda x, y: x + y, dynamic={"x": ["n"], "y": ["n"]})
    with pytest.raises(DlcompError, match=r"\bn\b"):
        both(np.ones(2), np.ones(3))


def test_arithmetic_on_symbolic_sizes():
    @jit(dynamic={"x": ["n"]})
    def function(x):
        n = x.shape[0]
        assert x.shape == (np.exp(x) + np.ones(1)).shape
        assert ops.concatenate([x, x]).shape == (2 * n,)
        return x[n - 1] / n, ops.cond(n % 2 == 1, lambda: x[: n // 2], lambda: ops.zeros(n, float))

    assert [x.tolist() for x in function(np.arange(5.0))] == [0.8, [0, 1]]
    assert [x.tolist() for x in function(np.arange(2.0))] == [0.5, [0, 0]]


def test_results_are_the_callers_own():
    x = np.ones(3)
    first, second, _ = jit(lambda x: (x, x, ops.ones(3)))(x)
    first += 1
    assert (x.tolist(), second.tolist()) == ([1] * 3, [1] * 3)


def test_it_is_saved_as_a_model(tmp_path):
    jit(lambda x, y: x @ y).compile(np.ones((2, 3)), np.ones(3)).save(tmp_path / "product.dlc")
    assert dlcomp.load(tmp_path / "product.dlc")(x=np.ones((2, 3)), y=np.ones(3)).tolist() == [3, 3]


def test_threads_trace_apart():
    function = jit(lambda x: ops.sum(x * x))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda n: function(np.ones(n)), [1, 2, 3, 1])) == [1, 2, 3, 1]


def test_control_flow():
    @jit
    def collatz(n):
        def step(state):
            n = state["n"]
            return {
                "steps": state["steps"] + 1,
                "n": ops.cond(n % 2, lambda: 3 * n + 1, lambda: n // 2),
            }

        return ops.while_loop(lambda state: state["n"] != 1, step, {"n": n, "steps": 0})["steps"]

    assert [collatz(1), collatz(27)] == [0, 111]
    guarded = jit(lambda x, at: ops.cond(at < len(x), lambda: x[at], lambda: -1))
    assert [guarded(np.arange(3.0), at) for at in (2, 3)] == [2, -1]
    sums = jit(lambda x: ops.scan(lambda s, y: (s + y, s), 0, x), dynamic={"x": ["n"]})
    assert [sums(np.ones(n))[1].tolist() for n in (0, 3)] == [[], [0, 1, 2]]


def test_a_python_branch_points_at_its_line_and_names_cond():
    def function(x):
        if x.sum() > 0:
            return x
        return -x

    line = inspect.getsourcelines(function)[1] + 1
    with pytest.raises(
        DlcompError, match=rf"(?s)^\S*test_jit.py:{line}: Python cannot branch.*cond"
    ):
        jit(function)(np.ones(2))


def leaks(x):
    kept = []
    ops.cond(x[0] > 0, lambda: kept.append(x * 2), lambda: None)
    return kept[0] + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.shape[0] > 1 else -x, r"(?s)test_jit.py:\d+: .*cond"),
        (lambda x: x if x.shape[0] == 2 else -x, r"(?s)test_jit.py:\d+: .*cond"),
        (lambda x: range(x[0]), "cannot be a Python number"),
        (lambda x: np.asarray(x), "use dlcomp.ops"),
        (lambda x: np.cbrt(x), "use dlcomp.ops"),
        (lambda x: list(x), "fixed size"),
        (lambda x: x.__setitem__(0, 1), "cannot be changed"),
        (lambda x: "text", "not str"),
        (leaks, "outside the function, branch or loop"),
        (lambda x: ops.cond(x[0] > 0, lambda: x, lambda: (x, x)), "must be like"),
        (lambda x: ops.cond(x[0] > 0, lambda: x, lambda: x > 0), "one type"),
        (lambda x: ops.while_loop(ops.any, lambda s: s[None], x), "keep its shape"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(DlcompError, match=message):
        jit(function, dynamic={"x": ["n"]})(np.ones(2))


def test_an_array_does_not_outlive_its_trace():
    kept = []
    jit(kept.append)(np.ones(2))
    for use in (lambda: kept[0] + 1, lambda: jit(ops.exp)(kept[0]), lambda: kept[0].shape):
        with pytest.raises(DlcompError, match="outside the function"):
            use()


def test_bad_options_and_arguments():
    with pytest.raises(DlcompError, match="no parameter 'y'"):
        jit(lambda x: x, static="y")
    with pytest.raises(DlcompError, match="must name axes"):
        jit(lambda x: x, dynamic={"x": 0})
    with pytest.raises(DlcompError, match=r"p\['w'\].*complex"):
        jit(lambda p: p)({"w": np.ones(2, complex)})
