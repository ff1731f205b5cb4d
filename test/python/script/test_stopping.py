"""A time limit stops each kind of loop in a script, and the polls change no result."""

import numpy as np
import pytest

import dlcomp
from dlcomp.script import parallel, script


@script
def counted(a, n):
    for i in range(n * len(a)):
        a[i % 2] = a[i % 2] * 3 + i


@script
def inner(a, n):
    for i in range(a.shape[0]):
        for j in range(1, n, 3):
            a[i] = a[i] * 3 + j


@script
def in_tasks(a, n):
    for i in parallel(a.shape[0]):
        for j in range(n * i):
            a[i] = a[i] * 3 + j


@script
def while_in_tasks(a, n):
    for i in parallel(a.shape[0]):
        while a[i] % 2**62 < n * i:
            a[i] = a[i] + a[i] % 3 + 1


@script
def one_long_turn(a, n):
    for i in range(a.shape[0]):
        for _ in range(n // 2 + i):
            for j in range(n // 2 + i):
                for k in range(j % 3):
                    a[i] = a[i] * 3 + k


@script
def slow_turns(a, n):
    while a[0] < n:
        for j in range(n):
            a[1] = a[1] * 3 + j
        a[0] = a[0] + 1


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("f", [counted, inner, in_tasks, while_in_tasks, one_long_turn, slow_turns])
def test_a_long_loop_is_stopped(f, threads):
    """Each would run for seconds, and the first poll that can stop it comes after 50 ms."""
    got, wanted = np.zeros((2, 12), np.int64)
    native = f.compile(got, 1, threads=threads)
    with pytest.raises(dlcomp.RunTimeout):
        native.model.run({"a": got, "n": 2**31 - 1}, timeout=0)
    native(got, 11)
    f(wanted, 11)
    assert np.array_equal(got, wanted)


def test_strips_cover_each_iteration_once():
    @script
    def total(start, end):
        found = 0
        for i in range(start, end, 3):
            found = found + (i ^ 5)
        return found

    native = total.compile(np.int64(0), np.int64(1))
    for start, end in [(5, 5), (9, 2), (-7, 10_000_000), (0, 3 << 20)]:
        assert native(np.int64(start), np.int64(end)) == (np.arange(start, end, 3) ^ 5).sum()
