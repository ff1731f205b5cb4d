"""Only an input that decides a rank, or names axes, may cause a second compile."""

import numpy as np
import pytest

import dlcomp
from dlcomp.compiler import driver
from onnx_text import parse

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def compiles(monkeypatch):
    """Has an item for each time that code was asked for and made."""
    made, compile_source = [], driver.compile_source

    def counting(*arguments, **options):
        made.append(compile_source(*arguments, **options))
        return made[-1]

    monkeypatch.setattr(driver, "compile_source", counting)
    return made


def test_sizes_and_data_never_cause_a_compile(compiles):
    model = dlcomp.compile(
        parse("""(float[a, b, c] x, int64[2] shape, int64[1] start, int64[1] end) => (y, z) {
            flat = Reshape(x, shape)
            y = Slice(flat, start, end)
            z = NonZero(y) }""")
    )
    for x, shape, start, end in [
        (X, [6, 4], 1, 3),
        (X[:1], [-1, 2], -2, 99),
        (X[:0], [0, 5], 0, 1),
    ]:
        y, z = model(x, shape, [start], [end])
        assert np.array_equal(y, x.reshape(shape)[start:end])
        assert np.array_equal(z, np.nonzero(y))
    assert len(compiles) == 1


def test_axes_cause_one_compile_for_each_value(compiles):
    model = dlcomp.compile(
        parse("(float[a, b, c] x, int64[n] axes) => (y) { y = ReduceSum<keepdims = 0>(x, axes) }")
    )
    assert [spec.name for spec in model.inputs] == ["x", "axes"]
    for x, axes in [(X, [1]), (X, [0, 2]), (X[:1] + 1, [1])]:
        assert np.array_equal(model(x, axes), x.sum(tuple(axes)))
    assert len(compiles) == 2
    with pytest.raises(dlcomp.DlcompError, match="there is no axis 3"):
        model(X, [3])


def test_the_length_of_a_shape_causes_a_compile_but_not_its_entries(compiles):
    model = dlcomp.compile(parse("(float[2, 3, 4] x, int64[n] to) => (y) { y = Reshape(x, to) }"))
    for shape in [[4, 6], [-1, 2], [24]]:
        assert np.array_equal(model(X, shape), X.reshape(shape))
    assert len(compiles) == 2


def test_an_input_of_unknown_rank_causes_one_compile_for_each_rank(compiles):
    model = dlcomp.compile(parse("(float[] x) => (y) { y = Neg(x) }"))
    for x in [X, X[:1], X[0, 0]]:
        assert np.array_equal(model.run({"x": x})["y"], -x)
    assert len(compiles) == 2


def test_squeezing_all_axes_compiles_only_for_which_sizes_are_one(compiles):
    model = dlcomp.compile(parse("(float[a, b] x) => (y) { y = Squeeze(x) }"))
    for x in [X[0], X[0, :2], X[:, 0, :3], X[0, :1], X[0, :1, :2]]:
        assert np.array_equal(model(x), x.squeeze())
    assert len(compiles) == 2


def test_a_branch_that_decides_a_rank_compiles_once_for_each_way(compiles):
    """As PyTorch exports `x.squeeze(0)`."""
    model = dlcomp.compile(
        parse("""(float[a, b] x) => (y) <int64[1] one = {1}, int64[1] axes = {0}> {
            size = Shape<end = 1>(x)
            is_one = Equal(size, one)
            y = If(is_one) <then_branch = t () => (u) { u = Squeeze(x, axes) },
                            else_branch = e () => (x) {}> }""")
    )
    assert [model(X[0, :rows]).shape for rows in (1, 2, 3)] == [(4,), (2, 4), (3, 4)]
    assert len(compiles) == 2


def test_a_rank_that_depends_on_data_is_refused():
    model = parse("""(float[a, b] x) => (y) {
        found = NonZero(x)
        [drop] y = Squeeze(found) }""")
    with pytest.raises(dlcomp.DlcompError, match=r"node 'drop' \(Squeeze\): .* depends on data"):
        dlcomp.compile(model)


def test_lower_asks_for_shapes_where_compile_would_wait():
    model = parse("(float[] x) => (y) { y = Neg(x) }")
    with pytest.raises(dlcomp.DlcompError, match="pass shapes="):
        dlcomp.lower(model)
    assert "tensor<2x3xf32>" in str(dlcomp.lower(model, shapes={"x": (2, 3)}))
