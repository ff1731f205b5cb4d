"""The work of a compile grows no faster than its graph. Work is counted in calls."""

import cProfile
import pstats
import sys
from functools import reduce

import numpy as np
import pytest

import dlcomp
from dlcomp import ops
from dlcomp.compiler.options import Options
from dlcomp.compiler.pipeline import Pipeline
from dlcomp.dialects.dlgraph.build import MOST_PIECES
from dlcomp.dialects.symbolic.shape_analysis import MOST_ATOMS
from onnx_text import parse
from seeded import floats


def each(text, count, separator=" "):
    """`text` for each number as `#`, with the next number as `@`."""
    return separator.join(text.replace("#", str(n)).replace("@", str(n + 1)) for n in range(count))


def listed(text, count):
    return each(text, count, ", ")


def unnamed_sum(n):
    return f"({listed('float[?, 4] x#', n)}) => (y) {{ y = Sum({listed('x#', n)}) }}"


def unnamed_concat(n):
    return f"({listed('float[?, 4] x#', n)}) => (y) {{ y = Concat<axis = 0>({listed('x#', n)}) }}"


def concat_chain(n):
    steps = each("y@ = Concat<axis = 0>(y#, x#)", n)
    return f"(float[?, 4] y0, {listed('float[?, 4] x#', n)}) => (y{n}) {{ {steps} }}"


def static_concat_chain(n):
    return f"(float[1, 4] y0) => (y{n}) {{ {each('y@ = Concat<axis = 0>(y#, y0)', n)} }}"


def split_by_lengths(n):
    outputs = listed("y#", n)
    return f"(float[b, 4] x, int64[{n}] s) => ({outputs}) {{ {outputs} = Split(x, s) }}"


def concat_then_split(n):
    outputs = listed("y#", n)
    return f"""({listed("float[2] x#", n)}) => ({outputs}) {{
        x = Concat<axis = 0>({listed("x#", n)})  {outputs} = Split<num_outputs = {n}>(x) }}"""


def many_outputs(n):
    return f"({listed('float[4] x#', n)}) => ({listed('y#', n)}) {{ {each('y# = Relu(x#)', n)} }}"


def all_alive(n):
    return f"""({listed("float[?, 4] x#", n)}) => ({listed("y#", n)}) {{
        {each("t# = Softmax(x#)  m# = ReduceMax(t#)", n)}  m = Sum({listed("m#", n)})
        {each("y# = Mul(t#, m)", n)} }}"""


def squared_sizes(n):
    steps = each("s@ = Mul(s#, s#)", n)
    return f"(float[b, 3] x) => (s{n}) {{ s0 = Shape(x)  {steps} }}"


def calls(function):
    with cProfile.Profile() as profile:
        function()
    return {place: counts[1] for place, counts in pstats.Stats(profile).stats.items()}


def assert_linear(work, count):
    """Function by function, since a square with a small factor hides in the total."""
    work(2)
    small, large = (calls(lambda n=n: work(n)) for n in (count, 3 * count))
    busy = {place: n for place, n in large.items() if n > 30 * count and place in small}
    assert busy
    assert not {place: (small[place], n) for place, n in busy.items() if n > 6 * small[place]}


@pytest.mark.parametrize(
    ("graph", "count", "stage"),
    [
        (unnamed_concat, 20, "dltensor"),
        (concat_chain, 20, "dlgraph"),
        (static_concat_chain, 60, "dlgraph"),
        (split_by_lengths, 16, "dlgraph"),
        (concat_then_split, 2 * MOST_PIECES, "dlgraph"),
        (many_outputs, 30, "dltensor"),
        (all_alive, 16, "memref"),
        (squared_sizes, 30, "dlgraph"),
    ],
)
def test_graphs(graph, count, stage):
    assert_linear(
        lambda n: Pipeline.of(Options(), end=stage).lower(parse(graph(n)).SerializeToString()),
        count,
    )


def test_the_stack_does_not_grow_with_the_count_of_unnamed_sizes():
    def deepest(n):
        most = depth = 0

        def follow(_frame, event, _argument):
            nonlocal most, depth
            depth += (event == "call") - (event == "return")
            most = max(most, depth)

        model = parse(unnamed_sum(n)).SerializeToString()
        module = Pipeline.of(Options(), end="linalg").lower(model)
        sys.setprofile(follow)
        try:
            Pipeline.of(Options(), "linalg", "memref").run(module)
        finally:
            sys.setprofile(None)
        return most

    assert deepest(44) < 150  # Following each size back to the inputs takes 6 frames for each.


def test_a_gradient_by_many_parameters():
    f = dlcomp.grad(lambda ws, x: reduce(lambda y, w: ops.tanh(y * w), ws, x).sum())
    assert_linear(lambda n: f.lower([floats(4)] * n, floats(4)), 30)


def test_many_gradients_in_one_trace():
    def step(w, _):
        return w - dlcomp.grad(lambda v: ops.tanh(v).sum())(w)

    assert_linear(lambda n: dlcomp.jit(lambda w: reduce(step, range(n), w)).lower(floats(4)), 30)


def pieces(lengths):
    return [np.full((n, 4), number, np.float32) for number, n in enumerate(lengths)]


def test_a_long_sum_of_unnamed_sizes_is_still_right_and_checked():
    model = dlcomp.compile(parse(unnamed_sum(count := 30)))
    inputs = pieces([1] * 12 + [3, 1] * 9)
    assert np.array_equal(model(*inputs), np.full((3, 4), sum(range(count))))
    with pytest.raises(dlcomp.DlcompError, match="cannot broadcast an axis of size 2 to size 3"):
        model(*inputs[:-1], floats(2, 4))


@pytest.mark.parametrize("graph", [unnamed_concat, concat_chain])
def test_sizes_that_are_too_long_to_follow_are_still_right(graph):
    model = dlcomp.compile(parse(graph(MOST_PIECES + 3)))
    inputs = pieces(n % 3 for n in range(len(model.inputs)))
    assert np.array_equal(model(*inputs), np.concatenate(inputs))


def test_a_long_split_is_still_right_and_checked():
    model = dlcomp.compile(parse(split_by_lengths(count := 2 * MOST_ATOMS + 3)))
    wanted = pieces(lengths := np.arange(count) % 3)
    assert all(map(np.array_equal, model(np.concatenate(wanted), lengths), wanted))
    with pytest.raises(dlcomp.DlcompError, match="the sum of the lengths"):
        model(np.concatenate(wanted), lengths + 1)


def test_many_buffers_of_unrelated_sizes_do_not_overlap():
    model = dlcomp.compile(parse(all_alive(count := 2 * MOST_ATOMS + 3)))
    inputs = [floats(1 + 7 * n % 11, 4) for n in range(count)]
    shares = [np.exp(x) / np.exp(x).sum(1, keepdims=True) for x in inputs]
    for got, share in zip(model(*inputs), shares, strict=True):
        np.testing.assert_allclose(got, share * sum(x.max() for x in shares), rtol=1e-5)


def test_bufferization_sees_only_short_chains_of_updates_which_still_copy_once():
    steps = each("i# = Constant<value = int64[1, 1] {#}>()  x@ = ScatterND(x#, i#, u)", 140)
    model = parse(f"(float[150, 4] x0, float[1, 4] u) => (x140) {{ {steps} }}")
    linalg, memref = (
        str(Pipeline.of(Options(), end=stage).lower(model.SerializeToString()))
        for stage in ("linalg", "memref")
    )
    assert linalg.count("bufferization.alloc_tensor() copy") == 2
    assert memref.count("memref.alloc(") == 1
    x, u = floats(150, 4), floats(1, 4)
    assert np.array_equal(dlcomp.compile(model)(x, u), np.concatenate([*[u] * 140, x[140:]]))


def test_arithmetic_on_sizes_wraps_as_on_tensors():
    got = dlcomp.compile(parse(squared_sizes(12)))(floats(5, 3))
    assert got.view(np.uint64).tolist() == [pow(x, 2**12, 2**64) for x in (5, 3)]
