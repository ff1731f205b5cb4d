"""What planned models ask of the allocator when they run."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlir import ir

import audit
from audit import both_ways
from dlcomp.dialects.core import functions, walk
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dltensor.memory import ToSpace
from dlcomp.lowering.memory.packing import Item, pack
from dlcomp.lowering.memory.reads import MOST_SHARED_READS
from looping import number, repeat, set_row
from native import floats, lower, trace


def running_maxima(x, times):
    """Each is a kernel of its own, which cannot work in place."""
    for step in range(times):
        x = build.cumulative(x, "max", step % 2)
    return x


@both_ways
def test_a_chain_takes_two_buffers_and_allocates_only_its_output(dynamic):
    shapes = [(16, 8), (32, 48)] if dynamic else [(16, 8)]
    inputs = [[floats(*shape)] for shape in shapes]
    uses = audit.check(lambda x: running_maxima(x, 7), *inputs, dynamic=dynamic)
    assert uses == [audit.Use(1, 1, 2 * x.nbytes) for (x,) in inputs]


@both_ways
def test_a_loop_of_steady_sizes_allocates_nothing(dynamic):
    def model(count, x):
        def step(_, fresh, reused):
            return [running_maxima(fresh - reused, 1), build.tanh(reused)]

        return repeat(count, step, x, x)

    runs = [[number(count), floats(5, 7)] for count in (0, 1, 20)]
    assert {use.allocations for use in audit.check(model, *runs, dynamic=dynamic)} == {2}


@both_ways
def test_values_pass_through_memory_spaces(dynamic):
    def model(x):
        near = ToSpace(build.tanh(x), 1).build()
        return [ToSpace(running_maxima(near, 2), 2).build() + near, near]

    audit.check(model, [floats(5, 7)], dynamic=dynamic)


@given(st.lists(st.tuples(*[st.integers(1, 20)] * 4), max_size=30))
def test_a_stack_is_right_for_other_sizes_too(drawn):
    actual = {Item(size, first, first + lasting): other for size, first, lasting, other in drawn}
    taken, ends = np.zeros((41, sum(actual.values())), int), {}
    for item, below in pack(list(actual)).items():
        start = max((ends[each] for each in below), default=0)
        ends[item] = start + actual[item]
        taken[item.first : item.last + 1, start : ends[item]] += 1
    assert taken.max(initial=0) <= 1
    assert ends.keys() == actual.keys()


@pytest.mark.parametrize("is_updated", [False, True])
def test_tensors_that_very_many_kernels_read(is_updated):
    def model(i, x):
        shared, total = running_maxima(x, 1), x
        for step in range(MOST_SHARED_READS + 1):
            total = running_maxima(total * 0.5 + x - shared, 1)
            if is_updated and step == MOST_SHARED_READS // 2:
                total += set_row(shared, i, build.reduce(x, "sum", [0]))
        return total

    audit.check(model, [number(1), floats(3, 4)], dynamic=[[], ["rows", None]])


def test_bufferization_sees_no_tensor_with_very_many_readers():
    def model(x):
        return [build.cumulative(x + n, "max", 0) for n in range(2 * MOST_SHARED_READS)]

    module = lower(trace(model, [floats(3)]), "linalg")
    main = functions.entry(module.operation)
    tensors = [x for x in walk.values_within(main) if isinstance(x.type, ir.RankedTensorType)]
    assert max(len(walk.users(x)) for x in tensors) <= MOST_SHARED_READS
