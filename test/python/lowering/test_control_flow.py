"""Branches and loops as native code, with every allocation audited."""

import numpy as np
import pytest

import audit
from audit import both_ways
from dlcomp import DlcompError
from dlcomp.dialects.core.locations import node_location
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.control import cond
from dlcomp.dialects.symbolic import sizes
from looping import number, repeat, set_row
from native import floats, run, trace


def is_odd(i):
    return build.item(i) % 2


def cases(counts, dynamic):
    shapes = [(3, 5), (1, 20), (0, 2)] if dynamic else [(3, 5)]
    return [[number(n), floats(*shape), floats(*shape)] for shape in shapes for n in counts]


@both_ways
def test_branches(dynamic):
    def model(flag, x, y):
        weight, shared, taken = build.constant(floats(40, 9)), build.tanh(x), build.item(flag)

        def nested():
            return cond(sizes.equal(taken, 1), lambda: [shared, x + y], lambda: [y, y])

        captured = cond(taken, lambda: [shared * y, x, weight], lambda: [x, shared, -weight])
        resized = cond(taken, lambda: [build.concat([x, shared], 0)], lambda: [y])
        twice = cond(taken, lambda: [build.exp(y)] * 2, lambda: [shared] * 2)
        inner = cond(taken, nested, lambda: [-x, shared])
        updated = set_row(twice[0], flag, build.reduce(x, "sum", [0]))
        return [*captured, *resized, twice[1], updated, inner[0] - inner[1], x, weight, shared]

    audit.check(model, *cases([0, 1, 2], dynamic), dynamic=dynamic)


@both_ways
def test_loops_that_pass_values_around(dynamic):
    def model(count, x, y):
        weight, shared = build.constant(floats(40, 9)), build.tanh(x)
        row = build.reduce(y, "sum", [0])

        def twice(i, a, b):
            return [set_row(a, i, row) + b] * 2

        return [
            *repeat(count, lambda i, *unchanged: unchanged, x, weight, shared, shared),
            *repeat(count, lambda i, a, b, c: [b, c, a + b], x, y, shared),
            *repeat(count, lambda i, a, b, c: [y, shared, set_row(a, i, row) + b], x, x, x),
            *repeat(count, twice, shared, shared),
            *repeat(count, lambda i, a, b: [set_row(a, i, row), a], x, y),
            *repeat(count, lambda i, a: cond(is_odd(i), lambda: [a * y], lambda: [a]), x),
            shared,
        ]

    audit.check(model, *cases([0, 1, 2, 5], dynamic), dynamic=dynamic)


@both_ways
def test_loops_whose_values_change_size(dynamic):
    def model(count, x, y):
        def grow(i, rows):
            return [build.concat([rows * 0.5, y], 0)]

        def shrink(i, rows):
            return [build.narrow(rows, 0, 1, rows.shape[0] - 1)]

        def grow_at_times(i, rows, steady):
            (longer,) = cond(is_odd(i), lambda: grow(i, rows), lambda: [rows])
            return [set_row(longer, i, build.reduce(steady, "sum", [0])), steady + y]

        def nested(i, rows):
            return repeat(i, grow, rows)

        padded = build.pad(x, [0, 0], [build.item(count), 0])
        return [
            *repeat(count, grow, x),
            *repeat(count, shrink, padded),
            *repeat(count, grow_at_times, x, y),
            *repeat(count, nested, y),
            *repeat(count, lambda i, a, b: [-a, a], x, build.concat([x, y], 0)),
        ]

    audit.check(model, *cases([0, 1, 2, 5], dynamic), dynamic=dynamic)


def test_a_long_loop_holds_few_blocks():
    def model(count, x):
        return repeat(count, lambda i, rows: [build.concat([x, build.tanh(rows)], 0)], x)

    short, long = audit.check(model, [number(3), floats(2)], [number(300), floats(2)])
    assert long.most_blocks == short.most_blocks


def test_a_failure_inside_loops_ends_the_run_and_no_other():
    def model(count, size, x):
        def inner(i, rows):
            with node_location("guard", "Test"):
                build.check(sizes.less_equal(rows.shape[0], 40), "{} rows", rows.shape[0])
            with node_location("square", "Test"):
                n = build.check_shape([build.item(size)])[0]
                sums = build.cumulative(build.full([n, n], 1, x.dtype), "sum", 0)
            return [build.concat([rows, x + build.reduce(sums, "max", None)], 0)]

        return repeat(count, lambda i, rows: repeat(count, inner, rows), x)

    x = floats(2)
    model = audit.load(trace(model, [number(0), number(0), x]))
    for count, size, message in [
        (9, 3, r"node 'guard' \(Test\): 42 rows"),
        (2, 2**22, r"'square'.*out of memory: cannot allocate .* 4194304x4194304"),
        (2, 2**40, r"'square'.*(out of memory|too large)"),
    ]:
        with pytest.raises(DlcompError, match=message):
            run(model, [number(count), number(size), x])
        audit.run(model, [number(2), number(3), x], [np.concatenate([x, *[x + 3] * 4])])
