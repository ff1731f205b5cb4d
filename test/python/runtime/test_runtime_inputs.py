"""What a model accepts, and what it says about the rest."""

import re

import ml_dtypes
import numpy as np
import pytest

import dlcomp
from onnx_text import identity, parse

X = np.arange(6, dtype=np.float32).reshape(2, 3)


class Tensor:
    def __dlpack__(self, **options):
        return X.__dlpack__(**options)


@pytest.mark.parametrize(
    "value",
    [
        X,
        np.asfortranarray(X),
        X.repeat(2, axis=1)[:, ::2],
        X.astype(">f4"),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3),
        np.frombuffer(X.tobytes(), np.float32).reshape(2, 3),
        [[0, 1, 2], [3, 4, 5.0]],
        Tensor(),
    ],
    ids=["plain", "fortran", "strided", "big-endian", "unaligned", "read-only", "list", "dlpack"],
)
def test_any_form_of_an_array_is_accepted(value):
    model = dlcomp.compile(identity(x=("float32", "n", 3)))
    for result in (model(value), model(x=value), model.run({"x": value})["x_out"]):
        np.testing.assert_array_equal(result, X, strict=True)
        assert result.flags.writeable and not np.shares_memory(result, X)


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4, np.bool_, np.uint64]
)
def test_dtypes_pass_through_as_arrays_lists_and_scalars(dtype):
    model = dlcomp.compile(identity(x=(dtype, 2), s=(dtype,)))
    x = np.array([0, 1], dtype)
    for result, scalar in (model(x, x[1]), model([0, 1], 1)):
        assert (result.dtype, result.tobytes()) == (x.dtype, x.tobytes())
        assert (scalar.shape, scalar.tobytes()) == ((), x[1:].tobytes())


def test_an_input_with_a_default_comes_last_and_may_be_left_out():
    model = dlcomp.compile(parse("(int64[1] b, int64[1] x) => (b, x) <int64[1] b = {7}> {}"))
    one, two = np.int64([1]), np.int64([2])
    assert [each.name for each in model.inputs] == ["x", "b"]
    assert model(one) == (7, 1)
    assert model(one, two) == (2, 1)
    assert list(model.run({"x": one})) == ["b", "x"]


IMAGE, IDS = np.zeros((2, 3, 4, 4), np.float32), np.zeros(2, np.int8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m(IMAGE), "missing input 'ids' (int8, batch); got 'image'"),
        (lambda m: m.run({"imgae": IMAGE, "ids": IDS}), "did you mean 'image'?"),
        (lambda m: m.run([IMAGE, IDS]), "run takes a dict"),
        (lambda m: m({"image": IMAGE}), "try model.run"),
        (lambda m: m(IMAGE, IDS, IDS), "too many inputs"),
        (lambda m: m(IMAGE, image=IMAGE), "both by position and by name"),
        (lambda m: m(IMAGE[0], IDS), "shape 3x4x4, but the model expects batchx3x4x4"),
        (lambda m: m(IMAGE.transpose(0, 2, 3, 1).copy(), IDS), "x.transpose(0, 3, 1, 2)"),
        (lambda m: m(IMAGE.astype(float), IDS), "dtype float64, but the model expects float32"),
        (lambda m: m(IMAGE, IDS[:1]), "the model calls both 'batch'"),
        (lambda m: m(IMAGE, [1, 300]), "300 does not fit"),
        (lambda m: m(IMAGE, [1, 0.5]), "0.5 does not fit"),
        (lambda m: m(IMAGE, [1, [2]]), "input 'ids' is no array of int8"),
        (lambda m: m(IMAGE, None), "must be an array, not NoneType"),
    ],
)
def test_a_wrong_call_is_explained(call, message):
    model = dlcomp.compile(identity(image=("float32", "batch", 3, 4, 4), ids=("int8", "batch")))
    with pytest.raises(dlcomp.DlcompError, match=re.escape(message)):
        call(model)


def test_unnamed_sizes_need_not_be_equal():
    assert dlcomp.compile(identity(x=("float32", None, None)))(X).shape == (2, 3)
