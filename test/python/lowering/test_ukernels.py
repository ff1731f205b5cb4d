"""The ukernels: block-quantized weights, a paged cache and the gradient of attention."""

import gguf
import numpy as np
import pytest

import native
from dlcomp.dialects.core.dtypes import BFLOAT16
from dlcomp.dialects.dlgraph import build
from dlcomp.dialects.dlgraph.attention import AttentionGradient
from dlcomp.dialects.dlgraph.block_formats import Quantized
from dlcomp.dialects.dlgraph.paged_cache import PAGE
from dlcomp.errors import DlcompError
from dlcomp.frontend.nn.decoding import PackedMatrix, append_to_cache, attend_to_cache
from dlcomp.llm.readers.gguf_blocks import TYPES, from_blocks
from dlcomp.target.instruction_sets import runnable_targets
from native import floats

TARGETS = ["host", *runnable_targets()]


def random_blocks(name, rows, depth):
    """Any bytes are a block, if its scales are numbers. Gives them with what they stand for."""
    kind, random = gguf.GGMLQuantizationType[name], np.random.default_rng(0)
    count, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (40 * rows * depth // count, size), np.uint8)
    with np.errstate(all="ignore"):
        peaks = np.abs(gguf.dequantize(blocks, kind)).max(1)
    data = blocks[(peaks > 0.1) & (peaks < 4)][: rows * depth // count].reshape(rows, -1)
    return from_blocks(name, data, depth), gguf.dequantize(data, kind)


@pytest.mark.parametrize("name", TYPES)
def test_packing_keeps_each_weight_of_a_gguf_block(name):
    matrix, expected = random_blocks(name, 64, 512)
    np.testing.assert_array_equal(
        Quantized.unpacked(matrix.format, matrix.packed()).dequantized(), expected
    )


@pytest.mark.parametrize("target", TARGETS)
def test_each_format_multiplies_and_gathers(target):
    names = TYPES if target == "host" else ["Q4_0", "Q5_1", "Q8_0", "Q6_K"]
    gates = ["", "silu", "gelu_tanh"] * 4
    matrices = [PackedMatrix(random_blocks(x, 40, 512)[0], gate) for x, gate in zip(names, gates)]
    for dtype, gate in zip((np.float32, np.float16, BFLOAT16), gates):
        matrices.append(PackedMatrix(floats(40, 512, dtype=dtype), gate))

    def function(x, indices):
        return [y for each in matrices for y in (each.project(x), each.rows(indices))]

    x, indices = floats(15, 512), np.array([39, 0, 17, 32])
    x[1], x[2, :64], x[3] = 0, 1e-38, 1
    inputs = [[x[:rows], indices] for rows in (15, 1, 0)]
    model = native.check(
        function, *inputs, dynamic=[["n", None], [None]], target=target, tolerance=1e-5
    )
    together, alone = (native.run(model, [rows, indices]) for rows in (x, x[14:]))
    assert [y[14].tobytes() for y in together[::2]] == [y.tobytes() for y in alone[::2]]
    x[14, 70] = np.nan
    results = native.run(model, [x, indices])[::2]
    assert all(np.isnan(y[14]).all() and np.isfinite(y[:14]).all() for y in results)


def test_the_extreme_bytes_do_not_saturate_and_rows_are_cut_into_bands():
    for target in runnable_targets()[1:3]:
        for name in ("Q4_0", "Q5_0", "Q6_K", "Q8_0"):
            matrix = random_blocks(name, 2, 4096)[0]
            matrix.values[0], matrix.values[1] = 0, 2**matrix.format.bits - 1
            x = np.ones((100, 4096), np.float32) * np.sign(floats(100, 1))
            native.check(PackedMatrix(matrix).project, [x], target=target, tolerance=2e-5)


@pytest.mark.parametrize(
    ("target", "heads", "features", "dtype", "window", "softcap"),
    [
        ("host", 3, 64, np.float16, 0, 0),
        ("host", 7, 72, np.float32, 130, 0),
        *((target, 2, 32, np.float16, 5, 3.0) for target in TARGETS[1:]),
    ],
)
def test_attention_to_a_paged_cache(target, heads, features, dtype, window, softcap):
    def function(cache, query, keys, values, start):
        cache = append_to_cache(cache, keys, values, build.item(start))
        return cache, attend_to_cache(query, cache, build.item(start), 0.3, window, softcap)

    def inputs(start, stop):
        return [cache, *(x[start:stop] for x in new), np.array(start)]

    cache = floats(3, 2, 2, PAGE * -(-features // 16) * 16, dtype=dtype)
    new = [floats(3 * PAGE, 2 * n, features) for n in (heads, 1, 1)]
    spans = [(0, 300), (0, 1), (127, 128), (128, 129), (383, 384), (250, 257), (5, 5)]
    dynamic = [["pages", None, None, None], *[["n", None, None]] * 3, []]
    model = native.check(
        function, *(inputs(*x) for x in spans), dynamic=dynamic, target=target, tolerance=5e-6
    )
    cache[...] = np.nan  # What lies past the last token is never seen.
    cache, together = native.run(model, inputs(0, 300))
    for start, stop in [(299, 300), (128, 129), (100, 150)]:
        assert native.run(model, inputs(start, stop))[1].tobytes() == together[start:stop].tobytes()
    assert np.isfinite(together).all()
    for start in (-1, 384, 2**63 - 1):
        with pytest.raises(DlcompError, match="not in a cache of 384"):
            native.run(model, [*inputs(0, 1)[:-1], np.array(start)])


@pytest.mark.parametrize("target", TARGETS)
def test_the_gradient_of_attention(target):
    def function(query, key, value, gradient, bias):
        return AttentionGradient(query, key, value, gradient, bias, 0.2, is_causal=False).build()

    def inputs(queries, keys):
        bias = floats(2, 1, keys, -(-queries // 16) * 16)
        bias[0, 0, keys // 2 :] = bias[1, 0, : keys // 2] = bias[..., 1:2] = -np.inf
        sides = (queries, 4), (keys, 2), (keys, 2), (queries, 4)
        return [*(floats(2, *side, 48) for side in sides), bias]

    lengths = [(150, 203), (1, 1), (64, 96), (0, 5), (5, 0)]
    dynamic = [*([None, x, None, None] for x in "qkkq"), [None, None, "k", "padded"]]
    native.check(function, *(inputs(*x) for x in lengths), dynamic=dynamic, target=target)


def test_a_key_with_all_the_weight_leaves_its_score_no_gradient():
    def function(query, key, value, gradient):
        bias = build.full([1, 1, 1, 16], 0, query.dtype)
        return AttentionGradient(query, key, value, gradient, bias, 1e6, is_causal=False).build()

    heads = [floats(1, tokens, 1, 16) for tokens in (16, 300, 300, 16)]
    (joined,) = native.run(native.check(function, heads), heads)
    assert not joined[: 316 * 16].any() and joined[316 * 16 :].any()
