"""Matmuls whose operands are both inputs, and so are packed as they run."""

import numpy as np
import pytest

from dlcomp.dialects.dlgraph import build
from dlcomp.target.instruction_sets import runnable_targets
from native import check, floats, kernel_calls, load, relu, run, trace

TARGETS = sorted({runnable_targets()[i] for i in (0, -1)})


def linear(x, w, bias):
    return relu(build.contract("mk,nk->mn", x, w) + bias)


@pytest.mark.parametrize("target", TARGETS)
def test_transposed_weights_at_each_count_of_rows(target):
    w, bias = floats(601, 203), floats(601)
    inputs = [[floats(rows, 203), w, bias] for rows in (1100, 0, 1, 3, 13)]
    dynamic = [["rows", None], [None, None], [None]]
    assert len(kernel_calls(linear, inputs[0], dynamic, target)) == 1
    check(linear, *inputs, dynamic=dynamic, target=target)


@pytest.mark.parametrize("target", TARGETS)
def test_a_long_sum_of_heads_goes_in_blocks(target):
    def layers(x, heads, w):
        merged = build.reshape(build.transpose(heads, [1, 0, 2]), [17, 81 * 64])
        across = build.transpose(w, [1, 0])
        return [build.matmul(*pair) for pair in ((x, w), (merged, w), (build.matmul(x, w), across))]

    check(layers, [floats(17, 81 * 64), floats(81, 17, 64), floats(81 * 64, 530)], target=target)


@pytest.mark.parametrize("target", runnable_targets())
@pytest.mark.parametrize(("columns", "depth"), [(8, 6000), (16, 3000), (9, 5000), (8, 60_000)])
def test_one_tile_of_a_long_sum_keeps_its_panel_apart_from_its_totals(target, columns, depth):
    def product(x, w):
        return build.contract("mk,nk->mn", x, w)

    check(product, [floats(5, depth), floats(columns, depth)], target=target)


@pytest.mark.parametrize("target", TARGETS)
def test_the_gradient_of_a_batch_norms_scale(target):
    def gradient(g, x, mean):
        return build.reduce(g * (x - mean), "sum", [0])

    check(gradient, [floats(784, 440), floats(784, 440), floats(440)], target=target)


@pytest.mark.parametrize("target", TARGETS)
def test_the_gradient_of_weights(target):
    def gradient(g, x):
        return build.contract("km,kn->mn", g, x)

    check(gradient, [floats(700, 301), floats(700, 263)], target=target)


@pytest.mark.parametrize("target", TARGETS)
def test_keys_that_do_not_fill_their_last_panel(target):
    def scores(query, key):
        return build.contract("hqf,khf->hqk", query, key)

    inputs = [[floats(2, 9, 30), floats(keys, 2, 30)] for keys in (131, 0, 1, 64)]
    check(scores, *inputs, dynamic=[[None] * 3, ["keys", None, None]], target=target)
    check(scores, inputs[0], target=target)


@pytest.mark.parametrize("target", TARGETS)
def test_the_gradient_of_filters_for_images_of_any_size(target):
    def gradient(g, x):
        return build.contract("nyxf,ncyx->cf", g, x)

    shapes = (2, 5, 7), (1, 1, 1), (0, 4, 4), (3, 0, 2), (700, 3, 2), (2, 9, 300)
    runs = [[floats(n, y, x, 32), floats(n, 14, y, x)] for n, y, x in shapes]
    dynamic = [["n", "y", "x", None], ["n", None, "y", "x"]]
    check(gradient, *runs, dynamic=dynamic, target=target)


@pytest.mark.parametrize("shape", [(90_000, 3, 4), (3, 90_000, 4), (4, 3, 90_000)])
def test_a_dynamic_sum_does_not_drift_whichever_axis_is_long(shape):
    def gradient(g, x):
        return build.contract("nyxf,xcyn->cf", g, x)

    n, y, x = shape
    operands = [np.full((n, y, x, 8), 0.1, np.float32), np.ones((x, 2, y, n), np.float32)]
    module = trace(gradient, operands, [["n", "y", "x", None], ["x", None, "y", "n"]])
    (result,) = run(load(module), operands)
    np.testing.assert_allclose(result, 0.1 * n * y * x, rtol=5e-6)
