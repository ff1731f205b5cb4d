"""Attention skips the keys that its mask hides, and gives what it would have given."""

import numpy as np
import pytest

from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.target.instruction_sets import runnable_targets
from native import check, floats, load, lower, run, trace

LOWEST = np.finfo(np.float32).min
FREE = [[None, "q", None], [None, "k", None], [None, "k", None], ["q", "k"]]


def masks(queries, keys):
    q, k = np.ogrid[:queries, :keys]
    yield from (k <= q, abs(k - q) <= 20, (k >= 0) & (q >= 0), (k > keys - 3) & (q >= 0))
    yield (k <= q) & (q % 29 != 5)  # Some queries see nothing.
    yield np.random.default_rng(0).random((queries, keys)) < 0.005


def added(q, k, v, mask):
    scores = build.matmul(q, build.transpose(k, [0, 2, 1])) + mask
    return build.matmul(Softmax(scores, 2).build(), v)


def selected(q, k, v, mask):
    scores = build.select(mask, build.matmul(q, build.transpose(k, [0, 2, 1])), -np.inf)
    return build.matmul(Softmax(scores, 2).build(), v)


def inputs(function, queries, keys):
    operands = floats(2, queries, 16) / 4, floats(2, keys, 16), floats(2, keys, 16)
    for mask in masks(queries, keys):
        yield [*operands, mask if function is selected else np.where(mask, np.float32(0), LOWEST)]


@pytest.mark.parametrize("target", sorted({runnable_targets()[i] for i in (0, -1)}))
@pytest.mark.parametrize("function", [added, selected])
def test_any_mask(function, target):
    check(function, *inputs(function, 270, 301), target=target)
    sizes = (270, 301), (1, 1), (1, 70), (50, 7), (0, 5)
    check(function, *(x for n in sizes for x in inputs(function, *n)), dynamic=FREE, target=target)


def test_values_of_keys_that_are_far_hidden_are_not_read():
    q, k, v, causal = next(inputs(selected, 100, 600))
    model = load(trace(selected, [q, k, v, causal]))
    (expected,) = run(model, [q, k, v, causal])
    v[:, 300:] = np.nan
    assert np.array_equal(run(model, [q, k, v, causal])[0], expected)


@pytest.mark.parametrize("target", ["x86-64-v4", "aarch64"])
def test_other_instruction_sets_skip_too(target):
    module = trace(added, next(inputs(added, 9, 9)), FREE)
    assert "dlcomp.key_bound" in str(lower(module, "memref", target=target))
    lower(module, "llvm", "memref", target)
