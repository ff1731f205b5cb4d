"""`dlcomp.ops` gives the values, shapes and types that NumPy gives."""

import numpy as np
import pytest

import dlcomp
from dlcomp import DlcompError, ops
from finite_differences import normal

GIVEN = {
    "x": normal(2, 3, 4).astype(np.float32),
    "y": normal(3, 4, seed=1),
    "u": np.float32([0.1, -0.7, 0.5, 0]),
    "i": np.int32([[7, -7, 0, 3], [1, 2, -3, 4], [-5, 6, 7, -8]]),
    "j": np.int8([2, -3, 1, -1]),
    "k": np.array([2, 0, -1]),
    "b": normal(3, 4, seed=2) > 0,
}
UNARY = """abs sign floor ceil round negative square exp expm1 sin cos tan sinh cosh tanh arcsin
    arccos arctan arcsinh arctanh log1p isnan isinf isfinite logical_not"""
BINARY = """add subtract multiply divide floor_divide mod maximum minimum arctan2 equal not_equal
    less less_equal greater greater_equal logical_and logical_or logical_xor"""
REDUCTIONS = "sum prod mean max min var std any all argmax argmin"
GROUPS = {
    "unary": [f"np.{name}(u)" for name in UNARY.split()]
    + [f"np.{x}(y * y + 1)" for x in ("log", "log2", "log10", "sqrt", "reciprocal", "arccosh")],
    "binary": [f"np.{name}({x})" for name in BINARY.split() for x in ("x, y", "i, j")],
    "operators": """x + 1; 2.5 * i; 1 - j; 3 / x; i // 2; 7 % j; -x % 0.3; x ** 2; i ** 3; 2.0 ** x;
        i & j; i | 1; i ^ j; ~i; ~b; b + b; b * b; i << 2; i >> 1; 0 < x; x >= y; x != x; +x;
        abs(i); x + j; x * i; x * np.array(2.0); np.where(b, x, 0); np.where(i, 1, 2.5);
        np.clip(x, -1, y); i.clip(max=2); x.astype('int32'); np.sqrt(i * i); np.round(i)""",
    "reductions": [
        f"np.{name}({x})"
        for name in REDUCTIONS.split()
        for x in ("x", "i, 1", "x, -2, keepdims=True")
    ],
    "totals": """x.sum((0, 2)); x.sum(()); b.sum(); b.mean(); x.var(1, ddof=1); np.cumsum(x);
        j.cumsum(0); np.cumprod(x, 1); np.sort(x, 1); np.argsort(y, 0); x[:, :0].sum(1)""",
    "indexing": """x[1]; x[-1, 2]; x[..., 1]; x[:, None, ::-1]; x[:, 5:]; x[:, -9:9, 3:0:-2];
        x[1, 2, 3]; y[k]; y[k, k]; x[:, k, 1]; x[1, :, k]; x[[0, 1], ..., [2, 3]]; y[k[:, None], k];
        x[None, 0, None, k]; y[k[0]]; y[k[1]:k[0]]; y[k[2]:]; np.take(x, k); np.take(x, k, 2);
        np.take_along_axis(y, np.argsort(y, 1)[:, :2], 1); np.stack([*y], 1)""",
    "shapes": """x.T; x.transpose(1, 0, 2); x.reshape(-1, 6); x.reshape((4, 6)); x.ravel();
        x.swapaxes(0, -1); np.moveaxis(x, 0, 2); np.expand_dims(x, (0, -1)); x[:1].squeeze();
        np.broadcast_to(u, (2, 4)); np.concatenate([y, i], -1); np.split(x, 2, 2)[1];
        np.split(y, [1, 9], 1)[1]; np.pad(y, 1); np.pad(y, [(1, 2), (0, 3)], 'reflect');
        np.pad(i, (2, 1), 'edge'); np.pad(u, 3, 'wrap');
        np.pad(u, (k[0], 1)); np.flip(x); np.flip(x, 1);
        np.roll(x, -5, 2); np.tile(u, (2, 3)); np.tile(y, 2); np.repeat(y, 2, 0); np.repeat(y, 2);
        np.tril(x); np.triu(y, 1); np.arange(1, 9, 3); np.arange(k[0], -3, -2); np.zeros_like(i);
        np.eye(2, 3, dtype=int); np.full((2, 3), 1.5); np.ones(k[0], bool)""",
    "products": """x @ y.T; u @ u; y @ u; u @ y.T; i @ j; np.dot(x, x.swapaxes(1, 2)); np.dot(y, 2);
        np.outer(u, y); np.einsum('bij,kj->bik', x, y); np.einsum('...j,j', x, u);
        np.einsum('ii', y[:, :3]); np.einsum('ij,ij,j->i', y, y, u)""",
}


@pytest.mark.parametrize("group", GROUPS)
def test_agrees_with_numpy(group):
    texts = GROUPS[group]
    texts = [x.strip() for x in texts.split(";")] if isinstance(texts, str) else texts

    def evaluate(library, given):
        return [eval(text, {"np": library, **given}) for text in texts]

    found = dlcomp.jit(lambda given: evaluate(ops, given))(GIVEN)
    for text, ours, theirs in zip(texts, found, evaluate(np, GIVEN), strict=True):
        assert (text, ours.dtype, ours.shape) == (text, theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=2e-6, atol=1e-6, err_msg=text)


def test_outside_a_trace_they_compute_at_once():
    np.testing.assert_allclose(ops.tanh(GIVEN["x"]), np.tanh(GIVEN["x"]), rtol=1e-6, strict=True)
    total, sums = ops.scan(lambda total, x: (total + x,) * 2, 0, np.float32([1, 2, 3]))
    assert (total, sums.tolist(), sums.dtype) == (6, [1, 3, 6], np.float32)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + k", "broadcast"),
        ("x @ y", "4 and 3|3 and 4"),
        ("x[2]", "index 2 is out of range"),
        ("x[k]", "out of range|outside"),
        ("y[b]", "use ops.where"),
        ("x[0, 0, 0, 0]", "too many indices"),
        ("x.reshape(5, -1)", "elements"),
        ("x.sum(3)", "axis"),
        ("x.sum(1.5)", "axis"),
        ("x[:0].max()", "no max of no elements"),
        ("j + 1000", "out of bounds"),
        ("x + 'a'", "not str"),
        ("ops.cross_entropy(y, k)", "a label"),
        ("ops.zeros(-1)", "would be -1"),
    ],
)
def test_refusals_name_the_line(text, message):
    with pytest.raises(DlcompError, match=message) as caught:
        dlcomp.jit(lambda given: eval(text, {"ops": ops, **given}))(GIVEN)
    assert "<string>:1" in str(caught.value)


def test_abs_keeps_the_wrapped_negation_of_an_unsigned_number():
    assert dlcomp.jit(lambda x: ops.abs(-x))(np.uint8([3, 0])).tolist() == [253, 0]


def test_attention_in_float16_scales_its_scores_before_it_rounds_them():
    q = np.full((2, 64), 40, np.float16)
    np.testing.assert_array_equal(dlcomp.jit(lambda q: ops.attention(q, q, q))(q), q, strict=True)


def test_the_type_of_a_result_does_not_depend_on_how_arguments_are_passed():
    def f(x, y, rate):
        return x * ops.clip(rate, None, 1.0), x * ops.clip(rate, max=1.0), x * ops.clip(rate, min=y)

    results = dlcomp.jit(f)(np.float32([1]), np.float64([1]), 0.5)
    assert [x.dtype for x in results] == [np.float32, np.float32, np.float64]


def test_sizes_may_be_in_a_numpy_array():
    assert ops.zeros(np.array([2, 3])).shape == (2, 3)
    assert [len(x) for x in ops.split(np.arange(6), np.array([1, 3]))] == [1, 2, 3]
