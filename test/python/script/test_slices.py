"""Slices and bfloat16, compiled and emulated."""

import ml_dtypes
import numpy as np
import pytest

from dlcomp import DlcompError
from dlcomp.script import parse, placeholder, script

BODIES = [
    "return a[1:, ::-2]",
    "return a[-2][k:][::2]",
    "return a[..., 1][:-1]",
    "a[1:] = a[:-1]",
    "a[:, k : k + 2] += b[:1]",
    "a[k:1:-1, 2] = -3",
    "a[0] = b\n  for row in a[1::2]:\n    row[k:] *= 2",
    "for i in range(len(a)):\n    a[i, :i] = sum(x for x in b[i:])",
]


@pytest.mark.parametrize("body", BODIES)
def test_slices_are_numpys(body):
    text, python = f"def f(a, b, k):\n  {body}\n", {}
    exec(text, python)
    f = parse(text)
    compiled = f.compile(placeholder(("n", "m"), "int32"), placeholder("m", "int32"), 0)
    for k in (-9, -1, 0, 2, 9):
        found = []
        for mode in (python["f"], f, compiled):
            a = np.arange(20, dtype=np.int32).reshape(4, 5)
            found.append((np.asarray(mode(a, a[1] * 7, k)).tolist(), a.tolist()))
        assert found[0] == found[1] == found[2]


@pytest.mark.parametrize(
    ("body", "cause"), [("return a[1:3][k]", "out of range"), ("a[:k] = a[:3]", "3 elements to 2")]
)
def test_a_slice_is_not_left(body, cause):
    with pytest.raises(DlcompError, match=cause):
        parse(f"def f(a, k):\n  {body}\n").compile(np.zeros(9), 2)(np.zeros(9), 2)


def test_bfloat16_rounds_at_each_step():
    @script
    def scaled(a, b):
        c = output_tensor(a.shape, "bfloat16")
        for i in vectorize(len(a)):
            c[i] = a[i] * a[i] + 0.3 + bfloat16(a[i] * b[i])
        return c

    b = np.random.default_rng(0).standard_normal(37, np.float32)
    a = (b * 3).astype(ml_dtypes.bfloat16)
    expected = a * a + a.dtype.type(0.3) + (a * b).astype(a.dtype)
    for found in (scaled(a, b), scaled.compile(a, b)(a, b)):
        assert found.dtype == a.dtype and (found == expected).all()
