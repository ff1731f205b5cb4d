"""Random programs that are made to share buffers: views, updates, branches and loops."""

import os
import random

import numpy as np
import pytest

import audit
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.dlgraph.control import cond
from looping import number, repeat, set_row
from native import floats

SEEDS = range(int(os.environ.get("DLCOMP_ALIASING_PROGRAMS", 6)))
WIDTH = 6


class Program:
    """Each value has `WIDTH` columns, and at least two rows."""

    def __init__(self, seed, count):
        self.random, self.count = random.Random(seed), count

    def block(self, values, counter, depth, length):
        values = list(values)
        for _ in range(length):
            step = self.random.choice([self.simple] * 4 + [self.branch, self.loop] * (depth > 0))
            values += step(values, counter, depth)
        return values

    def pick(self, values, count):
        return self.random.choices(values, range(1, len(values) + 1), k=count)

    def simple(self, values, counter, depth):
        x, y = self.pick(values, 2)
        rows, row = x.shape[0], build.reshape(build.narrow(y, 0, 1, 1), [WIDTH])
        like_x = self.random.choice([each for each in values if each.shape == x.shape])
        return [
            self.random.choice(
                [
                    lambda: x * 0.5 - like_x * 0.25,
                    lambda: x * 0.5 + row * 0.25,
                    lambda: Softmax(x, 1).build(),
                    lambda: build.matmul(x, build.constant(np.eye(WIDTH, k=1), x.dtype)) - like_x,
                    lambda: build.cumulative(x, "max", 0),
                    lambda: set_row(x, build.rem(counter, 2), row),
                    lambda: build.narrow(x, 0, rows - 1, rows, -1),
                    lambda: build.narrow(x, 0, rows - 2, 2),
                    lambda: build.narrow(x, 0, 0, 2),
                    lambda: build.concat([x, build.narrow(y, 0, 0, 2)], 0),
                    lambda: build.concat([x, y], 0) if depth == 2 else x,
                    lambda: build.reshape(
                        build.cumulative(build.reshape(x, [rows * WIDTH]), "min", 0), x.shape
                    ),
                ]
            )()
        ]

    def region(self, seed, values, counter, depth, count):
        """Takes a seed, since the body of a loop may be traced again."""
        inner = Program(seed, self.count)
        return inner.pick(inner.block(values, counter, depth - 1, inner.random.randrange(4)), count)

    def branch(self, values, counter, depth):
        seed, count = self.random.random(), self.random.randint(1, 2)
        return cond(
            (build.item(counter) + self.random.randrange(2)) % 2,
            lambda: self.region(seed, values, counter, depth, count),
            lambda: self.region(seed + 1, values, counter, depth, count),
        )

    def loop(self, values, counter, depth):
        seed, initial = self.random.random(), self.pick(values, self.random.randint(1, 3))
        captured = self.pick(values, 1)

        def step(i, *carried):
            return self.region(seed, [*captured, *carried], i, depth, len(carried))

        return repeat(self.count, step, *initial)


@pytest.mark.parametrize("seed", SEEDS)
def test_shared_buffers_change_no_result(seed):
    def model(count, x, y):
        program = Program(seed, count)
        return program.pick(program.block([x, y, x - y], count, 2, 8), 4)

    is_dynamic = seed % 2 == 1
    runs = [(0, 2), (1, 2), (2, 5 if is_dynamic else 2), (3, 2)]
    inputs = [[number(count), floats(n, WIDTH), floats(n, WIDTH)] for count, n in runs]
    audit.check(model, *inputs, dynamic=is_dynamic and [[], ["n", None], ["n", None]])
