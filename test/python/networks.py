"""Small networks with seeded weights, for tests of whole models."""

import numpy as np

from onnx_text import parse, with_initializers


def with_weights(model, **shapes):
    random = np.random.default_rng(0)
    weights = {name: np.float32(random.normal(0, x[0] ** -0.5, x)) for name, x in shapes.items()}
    return with_initializers(model, **weights)


def transformer():
    """One encoder layer of four heads, for any number of tokens."""
    text = """(int64[n] ids) => (y)
    <int64[3] split = {-1, 4, 16}, int64[2] joined = {-1, 64}, float quarter = {0.25}> {
        [embed] x = Gather(table, ids)
        q = MatMul(x, wq)  q3 = Reshape(q, split)  qh = Transpose<perm = [1, 0, 2]>(q3)
        k = MatMul(x, wk)  k3 = Reshape(k, split)  kh = Transpose<perm = [1, 2, 0]>(k3)
        v = MatMul(x, wv)  v3 = Reshape(v, split)  vh = Transpose<perm = [1, 0, 2]>(v3)
        scores = MatMul(qh, kh)  scaled = Mul(scores, quarter)  shares = Softmax(scaled)
        mixed = MatMul(shares, vh)  back = Transpose<perm = [1, 0, 2]>(mixed)
        heads = Reshape(back, joined)  sum = Add(x, heads)
        normal = LayerNormalization(sum, gain)
        wide = MatMul(normal, up)  active = Gelu(wide)  narrow = MatMul(active, down)
        y = Add(normal, narrow) }"""
    square = dict.fromkeys(["wq", "wk", "wv"], (64, 64))
    return with_weights(
        parse(text), table=(9, 64), gain=(64,), up=(64, 200), down=(200, 64), **square
    )


def endless():
    return parse("""(int64 count) => (y) <bool go = {1}, float start = {0}> {
        y = Loop<body = body (int64 i, bool c, float x) => (bool c2, float x2) {
            c2 = Identity(c)  x2 = Cos(x) }>(count, go, start) }""")


def convolution():
    """Large enough for Winograd's algorithm to pay."""
    model = parse("(float[1, 64, 48, 48] x) => (y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }")
    weights = np.random.default_rng(0).random((64, 64, 3, 3), np.float32)
    return with_initializers(model, w=weights)


def biased():
    return parse("(float[n, 3] x) => (float[n, 3] y) <float[3] b = {1, 2, 3}> { y = Add(x, b) }")


def compiled_late():
    """An input names the axis, so the compile waits for a call."""
    return parse("(float[2, 3] x, int64[1] a) => (y) { y = CumSum(x, a) }")
