"""The algebra of sizes, and the analyses that are built on it."""

import itertools
import operator
import random

import numpy as np
import pytest
from mlir import ir

from dlcomp.dialects.core import walk
from dlcomp.dialects.core.dtypes import INT64
from dlcomp.dialects.core.tensor import current_context
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.eval.interpreter import interpret
from dlcomp.dialects.symbolic import shape_analysis, sizes
from dlcomp.dialects.symbolic.ranges import element_range
from dlcomp.dialects.symbolic.sizes import Symbol
from native import check, trace

M, N, K = Symbol("m"), Symbol("n"), Symbol("k", low=-(2**63), high=2**63 - 1)
m, n, k = M.expr, N.expr, K.expr
POINTS = list(itertools.product([0, 1, 2, 7], [0, 1, 6], [-5, -1, 0, 3]))

MEANINGS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (lambda a, b: sizes.floordiv(a, sizes.maximum(b, 1)), lambda a, b: a // np.maximum(b, 1)),
    (sizes.minimum, np.minimum),
    (sizes.maximum, np.maximum),
    (sizes.less_equal, lambda a, b: (a <= b) * 1),
    (sizes.equal, lambda a, b: (a == b) * 1),
    (lambda a, b: sizes.select(sizes.equal(a, 1), b, a), lambda a, b: np.where(a == 1, b, a)),
]


def random_size(chance, depth):
    """A size, and the value that it must have at each of `POINTS`."""
    if depth == 0:
        number = chance.choice([-1, 0, 1, 2, 3, 4, 6])
        return chance.choice([*zip((m, n, k), np.array(POINTS).T), (number, number)])
    symbolic, numeric = chance.choice(MEANINGS)
    (a, x), (b, y) = (random_size(chance, chance.randrange(depth)) for _ in range(2))
    return symbolic(a, b), numeric(x, y)


def test_simplifying_keeps_values_and_proofs_are_true():
    chance = random.Random(0)
    for _ in range(400):
        (size, values), (other, others) = random_size(chance, 4), random_size(chance, 2)
        found = [sizes.substitute(size, dict(zip((M, N, K), point))) for point in POINTS]
        assert np.all(found == np.asarray(values)), size
        low, high = sizes.bounds(size)
        assert low <= min(found) and max(found) <= high, size
        assert not sizes.at_most(size, other) or np.all(values <= others), (size, other)


@pytest.mark.parametrize(
    ("size", "simplest"),
    [
        (m * n * 12 // (m * 4), 3 * n),
        (n // 4 * 4 + n % 4, n),
        (n // 2 // 3, n // 6),
        (sizes.minimum(sizes.minimum(n, 512), n), sizes.minimum(n, 512)),
        (n + (4 - n % 4) % 4, (n + 3) // 4 * 4),
        (sizes.less_equal(n % 7, 6), 1),
        (sizes.less_equal(n // 8, n // 4), 1),
        (sizes.minimum((n + 3) // 4, (n + 7) // 8 * 2), (n + 3) // 4),
        (sizes.equal(2 * n - 1, 0), 0),
        (sizes.less_equal(m * sizes.minimum(n, k), m * n), 1),
    ],
)
def test_sizes_simplify(size, simplest):
    assert size == simplest


def test_the_bounds_of_sums_of_quotients_hold():
    chance, (a, b) = random.Random(0), (Symbol("a", high=40), Symbol("b", low=-9, high=9))
    grid = np.meshgrid(np.arange(41), np.arange(-9, 10))
    for _ in range(400):
        found = [*zip((a.expr, b.expr), grid)]
        for _ in range(4):
            (x, xs), (y, ys) = chance.choices(found, k=2)
            p, q, shift = (chance.randint(-4, 4) for _ in range(3))
            q, divisor = q * chance.randrange(2), chance.choice([1, 2, 3, 4, 8])
            found.append(((p * x + q * y + shift) // divisor, (p * xs + q * ys + shift) // divisor))
        factors = [chance.choice([0, 0, -4, -2, -1, 1, 2]) for _ in found]
        size, values = (sum(map(operator.mul, factors, side)) for side in zip(*found))
        low, high = sizes.bounds(size)
        assert low <= values.min() and values.max() <= high, size
        assert sizes.substitute(size, {a: 13, b: -5}) == values[4, 13], size


def test_a_size_that_cannot_be_one_is_what_another_broadcasts_to():
    assert build.broadcast_shapes([n, 2 * m], [2 * m, n]) == (2 * m, 2 * m)


def test_neither_proofs_nor_texts_grow_without_bound():
    sums = [sum(sizes.maximum(Symbol("x").expr, k + i) for i in range(4)) for _ in range(4)]
    assert not sizes.at_most(n, sizes.product(sums))
    nested = k
    for step in range(20):
        nested = sizes.select(sizes.equal(nested, step), n, nested)
    assert len(str(nested)) < 1000


def test_erasing_a_value_forgets_only_the_facts_that_mention_it():
    def function(x, count):
        doubled, filled = x + x, build.full([build.item(count)], 0, INT64)
        facts, (length,), (old,) = current_context().analysis, doubled.shape, filled.shape
        facts.forget(walk.nested(ir.InsertionPoint.current.block.owner, "dlgraph.item")[0].results)
        assert doubled.shape == (length,)
        assert filled.shape != (old,)
        return doubled

    trace(function, [np.zeros(3), np.int64(2)], dynamic=True)


def small(value):
    return build.constant(value, np.dtype(np.int8))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda ids, at: at, (0, 3)),
        (lambda ids, at: build.transpose(build.unsqueeze(at * 2 + 1, [0]), [1, 0]), (1, 7)),
        (lambda ids, at: build.unsqueeze(at, [1]) - at, (-3, 3)),
        (lambda ids, at: build.minimum(build.maximum(ids, 0), 9), (0, 9)),
        (lambda ids, at: build.select(build.less(ids, 0), at, -2), (-2, 3)),
        (lambda ids, at: build.cast(build.less(ids, 0), INT64), (0, 1)),
        (lambda ids, at: build.pad(build.concat([at, at + 5], 0), [1], [0], -1), (-1, 8)),
        (lambda ids, at: build.gather(small([4, 6]), build.rem(ids, 2)), (4, 6)),
        (lambda ids, at: build.cast(at, np.dtype(np.int8)) + small(126), (-128, 127)),
        (lambda ids, at: build.cast(at - 1, np.dtype(np.uint8)), (0, 255)),
        (lambda ids, at: (at - 2) * (at - 1), (-(2**63), 2**63 - 1)),
    ],
)
def test_the_range_of_elements(function, expected):
    def traced(ids):
        result = function(ids, build.iota(ids.shape))
        low, high = element_range(result)
        point = dict.fromkeys(sizes.symbols(ids.shape[0]), 4)
        assert (sizes.substitute(low, point), sizes.substitute(high, point)) == expected
        return result

    ids = np.int64([-7, 0, 3, 100])
    (values,) = interpret(trace(traced, [ids], dynamic=True), [ids])
    assert expected[0] <= values.min() and values.max() <= expected[1]


def test_a_long_chain_of_sizes_takes_linear_space():
    def chain(links):
        def function(x):
            for link in range(links):
                (size,) = x.shape
                x = build.narrow(x, 0, 0, sizes.maximum(sizes.minimum(size - 1, 500 - link), 0))
            return x

        return function

    short, long = (trace(chain(links), [np.zeros(3)], dynamic=True) for links in (40, 120))
    assert len(walk.nested(long.operation)) < 4 * len(walk.nested(short.operation))
    check(chain(40), *([np.arange(size, dtype=np.int64)] for size in (3, 100, 900)), dynamic=True)


def test_a_comparison_that_is_too_deep_to_follow_can_be_used_again():
    def function(x):
        size = whole = x.shape[0]
        while sizes.depth(size) < shape_analysis.DEEPEST_SIZE:
            size = (size + whole) // 3
        start = sizes.select(sizes.equal(size, 3), whole // 3, 0)
        return -build.narrow(x, 0, start, whole // 2)

    check(function, *([np.arange(size, dtype=np.int64)] for size in (7, 100)), dynamic=True)
