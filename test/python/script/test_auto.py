"""`.auto()` on the benchmark's kernels and others: what it finds, and that the result stays."""

import re

import numpy as np
import pytest

import dlcomp.ops
from both_modes import assert_same, numbers
from dlcomp.script import parse, placeholder
from places import BENCH

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCH)
    from flash_attention import flash_attention
    from polybench import KERNELS

SOFTMAX = parse("""
    def f(a):
        peak = compute(lambda i: max(a[i, j] for j in reduce_axis()))
        e = compute(lambda i, j: exp(a[i, j] - peak[i]))
        total = compute(lambda i: sum(e[i, j] for j in reduce_axis()))
        return compute(lambda i, j: e[i, j] / total[i])
""")
LU = parse("""
    def f(a):
        for k in range(len(a)):
            for i in range(k + 1, len(a)):
                a[i, k] /= a[k, k] + 100
                for j in range(k + 1, len(a)):
                    a[i, j] -= a[i, k] * a[k, j]
""")
CONVOLUTION = parse("""
    def f(x, w):
        c, u, v = reduce_axis(), reduce_axis(), reduce_axis()
        return compute(lambda f, i, j: sum(x[c, i + u, j + v] * w[f, c, u, v], axis=(c, u, v)))
""")


def check(script, *shapes):
    """Against the loops as they are written, which other tests compare with emulation."""
    ours = [numbers("float64", *shape, seed=n) for n, shape in enumerate(shapes)]
    theirs, schedule = [x.copy() for x in ours], script.schedule(*ours, target="x86-64").auto()
    assert_same(
        [schedule.compile()(*ours), ours], [script.compile(*theirs)(*theirs), theirs], 1e-12
    )
    return str(schedule)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("gemm", r"b_packed = (.|\n)*parallel(.|\n)*1\.5 \* a\[(.|\n)*unroll.*\n.*vectorize"),
        ("2mm", r"b_packed(.|\n)*c_packed"),
        ("syrk", r"a_packed(.|\n)*unroll"),
        ("atax", r"t = allocate\(\(4,\)"),
        ("jacobi-2d", r"parallel(.|\n)*t_tile(.|\n)*vectorize(.|\n)*vectorize"),
        ("seidel-2d", r"parallel(.|\n)*t_tile(.|\n)*unroll"),
    ],
)
def test_the_kernels_of_the_benchmark(name, wanted):
    shapes = [[size // 4 + 1 for size in shape] for shape in KERNELS[name].shapes.values()]
    shapes = [[301, 301]] if name == "seidel-2d" else shapes
    assert re.search(wanted, check(KERNELS[name].script, *shapes))


def test_rows_go_through_all_the_stages_of_a_softmax():
    loops = check(SOFTMAX, (301, 403))
    assert len(re.findall(r"(?m)^for ", loops)) == 1
    assert "e = allocate((4, 403)" in loops


def test_a_script_that_works_in_blocks_keeps_them():
    given = [numbers("float32", 2, 128, 24, seed=n) for n in range(3)]
    schedule = flash_attention.schedule(*given, target="x86-64").auto()
    assert 's = allocate((64, 64), "float32")' in str(schedule)
    assert "i_tile" in str(schedule) and "row_tile" in str(schedule)
    expected = dlcomp.ops.attention(*given, scale=1.0)
    np.testing.assert_allclose(schedule.compile()(*given), expected, rtol=1e-3, atol=1e-3)


def test_a_transposition_is_tiled():
    assert "_tile" in check(parse("def f(a):\n  return einsum('ij->ji', a)"), (150, 170))


def test_a_sum_down_the_columns_goes_along_the_rows():
    loops = check(parse("def f(a):\n  return einsum('ij->j', a)"), (50, 70))
    assert re.search(r"for i\w* in range.*\n *for j\w* in vectorize", loops)


def test_other_nests():
    assert "vectorize" in check(LU, (70, 70))
    windowed = check(CONVOLUTION, (3, 12, 30), (7, 3, 3, 3))
    assert "in unroll(3)" in windowed
    assert "_packed" not in windowed  # That would copy each element once for every tap.


def test_steps_may_follow_and_the_tree_prints():
    schedule = SOFTMAX.schedule(placeholder(("n", "m"))).auto()
    assert "sequence:" in schedule.tree()
    a = numbers("float32", 9, 21)
    result = schedule.prefetch("a", schedule.loops[0]).compile()(a)
    np.testing.assert_allclose(result, np.exp(a) / np.exp(a).sum(1, keepdims=True), 1e-5)
