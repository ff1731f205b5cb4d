"""Only what a slice reads is computed."""

import random

import numpy as np
import pytest

from dlcomp.dialects.core import walk
from dlcomp.dialects.dlgraph import build
from dlcomp.errors import DlcompError
from native import check, floats, lower, relu, run, trace, weights

TOKENS = [["batch", "tokens", None]]


def token(x, index):
    return build.gather(x, build.constant(np.int64(index)), 1)


def products(function, example, dynamic):
    module = lower(trace(function, [example], dynamic), "dlgraph")
    found = walk.nested(module.operation, "dlgraph.contract", "dlgraph.conv")
    return [str(x.result.type) for x in found]


def test_cropped_convolutions():
    def cropped(x, w):
        padded = build.pad(x, [0, 0, 4, 4], [0, 0, 4, 4], 2)
        y = build.conv(padded, w, [2, 1], [1, 2], 1)
        return build.narrow(build.narrow(y, 2, 1, 5), 3, 3, 9)

    check(cropped, [floats(2, 8, 9, 9), floats(16, 8, 3, 3)])


@pytest.mark.parametrize("index", [0, 2, -1, -3])
def test_one_token_of_a_dynamic_sequence(index):
    def classify(x):
        return token(relu(build.matmul(x, weights(8, 16))), index)

    assert products(classify, floats(2, 5, 8), TOKENS) == ["tensor<?x1x16xf32>"]
    check(classify, [floats(2, 5, 8)], [floats(1, 3, 8)], dynamic=TOKENS)


@pytest.mark.parametrize("dynamic", [False, TOKENS])
def test_one_token_of_sequences_that_lie_end_to_end(dynamic):
    def linear(x):
        batch, tokens, width = x.shape
        rows = build.matmul(build.reshape(x, [batch * tokens, width]), weights(8, 8))
        return build.reshape(relu(rows), x.shape)

    def classify(x):
        y = linear(x)
        return token(y + linear(y), -2)

    rows = "tensor<?x8xf32>" if dynamic else "tensor<3x8xf32>"
    assert products(classify, floats(3, 5, 8), dynamic) == [rows] * 2
    check(classify, [floats(3, 5, 8)], dynamic=dynamic)


def test_a_token_that_is_missing_is_not_read():
    def classify(x):
        y = relu(build.matmul(x, weights(8, 16)))
        return token(y, 0), token(y, 40)

    for function in (classify, lambda x: classify(x)[1]):
        model = check(function, [floats(1, 41, 8)], dynamic=TOKENS)
        with pytest.raises(DlcompError, match="index 40 is out of range for an axis of size 3"):
            run(model, [floats(1, 3, 8)])


def test_neighbouring_tokens_are_computed_together():
    def heads(x):
        y = relu(build.matmul(x, weights(8, 16)))
        return token(y, 3), token(y, 1)

    assert products(heads, floats(2, 9, 8), False) == ["tensor<2x3x16xf32>"]
    check(heads, [floats(2, 9, 8)])


def test_the_last_step_of_causal_convolutions():
    def last_step(x):
        for gap in (1, 2):
            padded = build.pad(x, [0, 0, 2 * gap], [0, 0, 0], 0)
            x = x + relu(build.conv(padded, weights(8, 8, 3), [1], [gap]))
        return build.narrow(x, 2, 99, 1)

    assert products(last_step, floats(1, 8, 100), False) == [f"tensor<1x8x{n}xf32>" for n in (5, 1)]
    check(last_step, [floats(1, 8, 100)])


@pytest.mark.parametrize("seed", range(8))
def test_a_step_of_random_convolutions(seed):
    draw = random.Random(seed)
    layers = [[draw.randint(*x) for x in [(1, 4), (1, 3), (1, 2), (0, 5), (0, 5)]] for _ in "abc"]
    index = draw.choice([0, 1, -1, -2])

    def one_step(x):
        for taps, stride, gap, low, high in layers:
            padded = build.pad(x, [0, 0, low], [0, 0, high + taps * gap + stride], 0.5)
            filters = build.constant(floats(4, 4, taps).round())
            x = relu(build.conv(padded, filters, [stride], [gap]))
        return build.gather(x, build.constant(np.int64(index)), 2)

    signals = [[floats(1, 4, length).round()] for length in (90, 0, 1, 2, 5, 11, 30)]
    check(one_step, *signals, dynamic=[[None, None, "length"]], tolerance=0)
    check(one_step, signals[0], tolerance=0)
