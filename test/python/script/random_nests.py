"""Random scripts and random steps. `python random_nests.py FIRST COUNT` tries many seeds."""

import contextlib
import random
import sys
from collections import Counter

import numpy as np

from dlcomp import ScheduleError
from dlcomp.script import parse, placeholder

MARGIN = 24
"""Keeps every index in range."""


class Writer:
    """The arrays hold integers, so any legal order gives exactly the same result."""

    def __init__(self, seed):
        self.random, self.lines, self.loops, self.variables = random.Random(seed), [], 0, 0
        self.is_tame = self.random.random() < 0.5
        self.lines += ["def f(a, b, x):", "  n = len(x)", "  t = allocate(a.shape, a.dtype)"]
        self.lines.append("  c = output_tensor(a.shape, a.dtype)")
        for _ in range(self.random.randint(1, 3)):
            self.loop([], [], 1)
        self.lines.append("  return c")

    def emit(self, depth, text):
        self.lines.append("  " * depth + text)

    def index(self, counters):
        choose, shift = self.random.choice, MARGIN + self.random.choice([0, 0, 0, 1, -1])
        i, j = choose(counters), choose(counters)
        wild = [
            f"{i} + {j}",
            f"{i} - {j}",
            f"2 * {i}",
            f"{i} // 2",
            f"{i} % 3",
            "0",
            f"x[{i} % n] % 4",
        ]
        return f"{i if self.is_tame or self.random.random() < 0.6 else choose(wild)} + {shift}"

    def element(self, arrays, counters):
        if self.is_tame and len(counters) > 1 and self.random.random() < 0.7:
            i, j = sorted(self.random.sample(counters, 2))
            return f"{self.random.choice(arrays)}[{self.index([i])}, {self.index([j])}]"
        return f"{self.random.choice(arrays)}[{self.index(counters)}, {self.index(counters)}]"

    def value(self, counters, variables):
        terms = [self.element("abbbt", counters) for _ in range(self.random.randint(1, 2))]
        terms += self.random.sample([*variables, *counters, "3"], 1)
        text = f" {self.random.choice('+*-^')} ".join(terms)
        if self.random.random() < 0.1:
            return f"({text} if {self.condition(counters)} else {self.element('b', counters)})"
        return text

    def condition(self, counters):
        i, j = self.random.choice(counters), self.random.choice(counters)
        return self.random.choice(
            [f"{i} > 1", f"{i} + {j} < n", f"{i} % 2 == 0", f"{self.element('b', counters)} > 0"]
        )

    def loop(self, counters, variables, depth):
        name, self.loops = f"i{self.loops:02}", self.loops + 1
        bounds = ["n", "n", "n", "9", "1, n", "n - 1, -1, -1", "0, n, 2"]
        if counters and not self.is_tame:
            bounds += [f"{counters[-1]} + 1", f"{counters[-1]}, n", f"x[{counters[-1]} % n] % 5"]
        self.emit(depth, f"for {name} in range({self.random.choice(bounds)}):")
        self.block([*counters, name], list(variables), depth + 1)

    def block(self, counters, variables, depth):
        for _ in range(self.random.choice([1, 1, 1, 2, 3])):
            kind, update = (
                self.random.random(),
                self.random.choice(["=", "=", "+=", "+=", "-=", "^="]),
            )
            if kind < (0.8, 0.35, 0)[len(counters) - 1] and self.loops < 6:
                self.loop(counters, variables, depth)
            elif kind < 0.1 + (0.8, 0.35, 0)[len(counters) - 1] and depth < 5:
                self.emit(depth, f"if {self.condition(counters)}:")
                self.block(counters, list(variables), depth + 1)
            elif self.random.random() < 0.2:
                name, self.variables = f"s{self.variables}", self.variables + 1
                self.emit(depth, f"{name} = {self.element('ab', counters)}")
                self.block(counters, [*variables, name], depth)
                self.emit(depth, f"{self.element('c', counters)} += {name}")
            else:
                target = self.random.choice([self.element("cccat", counters)] * 3 + variables)
                self.emit(depth, f"{target} {update} int32({self.value(counters, variables)})")


def random_step(choose, schedule):
    """The name of a method, and its arguments."""
    loop, other, buffer = (
        choose.choice(schedule.loops),
        choose.choice(schedule.loops),
        choose.choice("abct"),
    )
    start = choose.randrange(len(schedule.loops))
    near, factor = schedule.loops[start : start + choose.randint(2, 3)], choose.choice([2, 3, 4, 8])
    return choose.choice(
        [
            *[("split", loop, factor), ("reorder", *choose.sample(near, len(near)))] * 3,
            *[("vectorize", loop), ("parallel", loop), ("fuse", *near[:2])] * 2,
            ("unroll", loop),
            ("skew", near[-1], near[0], choose.choice([1, 2, -1])),
            ("virtual_thread", loop, 2),
            ("cache_read", buffer, loop),
            ("cache_write", buffer, loop),
            *[("compute_at", "t", other)] * 2,
            ("prefetch", buffer, loop),
        ]
    )


def check(seed, tries=12):
    """Gives how often each kind of step was accepted."""
    text, choose, accepted = "\n".join(Writer(seed).lines), random.Random(seed), Counter()
    f, data = parse(text), np.random.default_rng(seed)
    lengths = [5, 11, 1] if seed % 2 else [choose.choice([7, 11])]
    a, b = data.integers(-9, 9, (2, 2 * MARGIN + 2, 2 * MARGIN + 2), np.int32)
    x = data.integers(0, 99, max(lengths), np.int32)
    schedule = f.schedule(a, b, placeholder("n", "int32") if seed % 2 else x)
    if seed % 5 == 0:
        schedule, accepted["auto"] = schedule.auto(), 1
    for _ in range(tries if schedule.loops and seed % 10 else 0):
        name, *arguments = random_step(choose, schedule)
        with contextlib.suppress(ScheduleError):
            schedule = getattr(schedule, name)(*arguments)
            accepted[name] += 1
    native = schedule.compile(threads=2, cache=False)
    for length in lengths:
        ours, theirs = a.copy(), a.copy()
        is_same = np.array_equal(native(ours, b, x[:length]), f(theirs, b, x[:length]))
        assert is_same and np.array_equal(ours, theirs), (
            f"seed {seed}\n{text}\n{schedule.steps}\n{schedule}"
        )
    assert str(schedule)
    return accepted


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(sum(map(check, range(first, first + count)), Counter()))
