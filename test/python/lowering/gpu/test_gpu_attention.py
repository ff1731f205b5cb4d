"""Attention as one launch, with each kind of instruction that multiplies."""

import re

import ml_dtypes
import numpy as np
import pytest

from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.composites import Softmax
from dlcomp.dialects.eval.interpreter import interpret
from native import assert_agree, check, floats, load, lower, run, trace

KINDS = [
    ("multiply", "gpu-emulator", np.float32),
    ("mma", "gpu-emulator", np.float16),
    ("wgmma", "gpu-emulator:sm_90a", np.float16),
    ("wgmma", "gpu-emulator:sm_90a", ml_dtypes.bfloat16),
    ("split_wgmma", "gpu-emulator:sm_90a", np.float32),
]


def attention(after=lambda p: p):
    def function(q, k, v, mask):
        scores = build.contract("hmd,hnd->hmn", q, k) * 0.2 + mask
        return build.matmul(after(Softmax(scores, 2).build()), v)

    return function


def without_nan(p):
    return build.select(build.equal(p, p), p, 0)


def operands(dtype, rows, keys, depth=24, width=40):
    shapes = (2, rows, depth), (2, keys, depth), (2, keys, width), (2, rows, keys)
    return [floats(*shape, dtype=dtype) for shape in shapes]


def instructions(function, inputs, target, dynamic=False):
    text = str(lower(trace(function, inputs, dynamic), "memref", target=target))
    return set(re.findall(r'by = "(\w+)", do = "attend"', text))


@pytest.mark.parametrize(("kind", "target", "dtype"), KINDS)
def test_any_count_of_rows_and_keys(kind, target, dtype):
    runs = [operands(dtype, *x) for x in ((70, 150), (5, 1), (3, 0), (0, 9))]
    axes = [[None, "m", None], [None, "n", None], [None, "n", None], [None, "m", "n"]]
    assert instructions(attention(), runs[0], target, axes) == {kind}
    check(attention(), *runs, dynamic=axes, target=target)


@pytest.mark.parametrize("after", [lambda p: p, without_nan], ids=["plain", "guarded"])
@pytest.mark.parametrize(("kind", "target", "dtype"), KINDS[::2])
def test_hidden_keys_and_scores_that_are_no_numbers(kind, target, dtype, after):
    *_, mask = inputs = operands(dtype, 8, 136, 15, 7)
    mask[:, 0], mask[:, 1, :130], mask[:, 2, 3:] = -np.inf, -np.inf, -np.inf
    mask[:, 3], mask[:, 4, 100], mask[:, 5, 70] = ml_dtypes.finfo(dtype).min / 2, np.nan, np.inf
    mask[:, 6, 135] = 1000
    function = attention(after)
    assert instructions(function, inputs, target) == {kind}
    expected = interpret(trace(function, inputs), inputs)
    assert_agree(run(load(trace(function, inputs), target=target), inputs), expected)


@pytest.mark.parametrize("after", [lambda p: p * p, lambda p: build.maximum(p, 0.01)])
@pytest.mark.parametrize(("rows", "is_banded"), [(20, False), (330, True)])
def test_probabilities_that_are_changed_are_stored(after, rows, is_banded):
    inputs, target = operands(np.float32, rows, 30), "gpu-emulator:sm_75"
    text = str(lower(trace(attention(after), inputs), "memref", target=target))
    assert ('"attend"' in text, '"band"' in text) == (False, is_banded)
    check(attention(after), inputs, target=target)


def shared_mask(dtype, bias=None, selects=False):
    def function(q, k, v, mask):
        q, k, v = (build.cast(x, np.float32) for x in (q, k, v))
        scores = build.contract("hmd,hnd->hmn", q, k) * 0.2
        scores = scores if bias is None else scores + build.constant(bias)
        scores = build.select(build.equal(mask, 0), scores, -np.inf) if selects else scores + mask
        return build.cast(build.matmul(Softmax(scores, 2).build(), v), dtype)

    return function


def masks(rows, keys):
    behind = np.arange(rows)[:, None] + keys - rows - np.arange(keys)
    causal = np.where(behind >= 0, 0, -np.inf).astype(np.float32)
    window = np.where(behind < 290, causal, np.finfo(np.float32).min)
    holed, biased, blind = causal.copy(), causal.copy(), window.copy()
    holed[3, keys // 3], biased[rows // 2, keys // 4], blind[-1] = -np.inf, 5, -3e38
    return [causal, window, holed, biased, blind, np.zeros_like(causal)]


@pytest.mark.parametrize("selects", [False, True])
@pytest.mark.parametrize(("kind", "target", "dtype"), KINDS[:3] + KINDS[4:])
def test_masks_that_heads_share(kind, target, dtype, selects):
    function, axes = shared_mask(dtype, selects=selects), [[None, x, None] for x in "mnn"]
    runs = [[*operands(dtype, 70, 500, 16, 16)[:3], mask] for mask in masks(70, 500)]
    runs += [[*operands(dtype, *x, 16, 16)[:3], floats(*x)] for x in ((5, 1), (3, 0), (0, 9))]
    text = str(lower(trace(function, runs[0]), "memref", target=target))
    assert "key_bound = 2" in text and f'by = "{kind}"' in text
    check(function, *runs[:-3], target=target)
    check(function, *runs[1::3], *runs[-3:], dynamic=[*axes, ["m", "n"]], target=target)


def test_a_bias_beside_the_mask_is_read_for_each_key():
    function, target = shared_mask(np.float32, bias=floats(2, 1, 300)), "gpu-emulator"
    inputs = [*operands(np.float32, 20, 300)[:3], masks(20, 300)[0]]
    text = str(lower(trace(function, inputs), "memref", target=target))
    assert ("key_bound = 1" in text, "key_bound = 2" in text) == (True, False)
    check(function, inputs, target=target)


def test_hidden_keys_are_not_visited():
    q, k, v, _ = operands(np.float32, 20, 400)
    mask = np.zeros((20, 400), np.float32)
    mask[:, :130] = mask[:, 250:] = -np.inf
    expected = interpret(module := trace(shared_mask(np.float32), [q, k, v, mask]), [q, k, v, mask])
    v[:, :128] = v[:, 256:] = np.nan
    assert_agree(run(load(module, target="gpu-emulator"), [q, k, v, mask]), expected)
