"""Jitted functions that call themselves."""

import math

import numpy as np
import pytest

import dlcomp
from dlcomp import DlcompError, ops
from dlcomp.dialects.eval.interpreter import interpret

X = np.array([0.5, -1.0, 1.25])


@dlcomp.jit
def factorial(n):
    return ops.cond(n > 1, lambda: n * factorial(n - 1), lambda: 1)


@dlcomp.jit
def fibonacci(n):
    return ops.cond(n < 2, lambda: n, lambda: fibonacci(n - 1) + fibonacci(n - 2))


@dlcomp.jit
def power(x, n):
    return ops.cond(n == 0, lambda: ops.ones_like(x), lambda: x * power(x, n - 1))


def test_one_call_in_either_branch_and_two():
    assert [factorial(np.int64(n)) for n in (0, 5, 20)] == [1, 120, math.factorial(20)]
    assert [fibonacci(n) for n in (0, 1, 2, 20)] == [0, 1, 1, 6765]
    assert interpret(fibonacci.lower(0), [np.int64(9)]) == [34]


def test_functions_that_call_each_other():
    @dlcomp.jit
    def ackermann(m, n):
        def inner():
            return ackermann(m - 1, ops.cond(n == 0, lambda: 1, lambda: ackermann(m, n - 1)))

        return ops.cond(m == 0, lambda: n + 1, inner)

    even = dlcomp.jit(lambda n: ops.cond(n == 0, lambda: True, lambda: odd(n - 1)))
    odd = dlcomp.jit(lambda n: ops.cond(n == 0, lambda: False, lambda: even(n - 1)))
    assert ackermann(2, 3) == 9
    assert [bool(even(n)) for n in (0, 7, 300)] == [True, False, True]


def test_gradients_of_any_order_and_vmap():
    slope = dlcomp.grad(lambda x, n: power(x, n).sum())
    np.testing.assert_allclose(dlcomp.jit(slope)(X, 5), 5 * X**4)
    curvature = dlcomp.jit(dlcomp.grad(lambda x, n: slope(x, n).sum()))
    np.testing.assert_allclose(curvature(X, 5), 20 * X**3)
    np.testing.assert_allclose(dlcomp.vmap(power)(X, np.array([0, 3, 12])), X ** [0, 3, 12])


def test_a_tree_with_a_loop_over_children_and_a_captured_weight():
    children = np.array([[1, 2, 3], [4, 5, 0], [0, 0, 0], [6, 0, 0], *[[0, 0, 0]] * 3])
    counts = (children > 0).sum(1)

    def expected(w, node=0):
        return np.tanh(w * (node + 1) + sum(expected(w, x) for x in children[node] if x))

    def root(w):
        @dlcomp.jit
        def encode(node):
            def add(i, total):
                return total + encode(ops.array(children)[node, i])

            return ops.tanh(ops.fori_loop(0, ops.array(counts)[node], add, w * (node + 1)))

        return encode(ops.array(np.int64(0))).sum()

    value, slope = dlcomp.value_and_grad(root)(X / 9)
    np.testing.assert_allclose(value, expected(X / 9).sum())
    numeric = (expected(X / 9 + 1e-6) - expected(X / 9 - 1e-6)) / 2e-6
    np.testing.assert_allclose(slope, numeric, rtol=1e-6)


def test_sizes_that_change_with_the_depth():
    @dlcomp.jit(dynamic={"x": {0: "n"}})
    def grown(x):
        def twice():
            return ops.concatenate([grown(x[1:]), x, grown(x[2:])])

        return ops.cond(x.shape[0] < 2, lambda: x, twice)

    def expected(x):
        return x if len(x) < 2 else np.concatenate([expected(x[1:]), x, expected(x[2:])])

    for n in (0, 2, 11):
        np.testing.assert_array_equal(grown(np.arange(n * 1.0)), expected(np.arange(n * 1.0)))


def test_a_python_number_that_counts_up_is_traced_and_one_that_ends_it_is_not():
    @dlcomp.jit
    def halvings(x, count):
        return ops.cond(x < 1, lambda: count, lambda: halvings(x / 2, count + 1))

    @dlcomp.jit
    def nested(x, depth):
        return x if depth == 0 else ops.cond(x > 0, lambda: nested(x - 1, depth - 1), lambda: x)

    assert dlcomp.jit(lambda x: halvings(x, 0))(2.0**200) == 201
    assert dlcomp.jit(lambda x: nested(x, 3))(10.0) == 7


def test_the_depth_is_limited_and_the_model_survives():
    @dlcomp.jit
    def count(n):
        return ops.cond(n == 0, lambda: n, lambda: 1 + count(n - 1))

    with pytest.raises(DlcompError, match="deeper than 10000 calls"):
        count(-1)
    assert count(9999) == 9999


def test_recursion_without_a_base_case_is_an_error():
    both = dlcomp.jit(lambda n: ops.cond(n > 0, lambda: both(n - 1), lambda: both(n + 1)))
    always = dlcomp.jit(lambda n: always(n + 1))

    def undecorated(n):
        return ops.cond(n <= 1, lambda: n, lambda: undecorated(n - 1))

    for function in (both, always, dlcomp.jit(undecorated)):
        with pytest.raises(DlcompError, match="calls itself without end"):
            function(5)
